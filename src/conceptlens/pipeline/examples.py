"""A classifier's images: which class each belongs to, and their grids in one layer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from conceptlens.data import class_lists
from conceptlens.data.dataset import Tally
from conceptlens.data.images import class_folders, list_images
from conceptlens.discovery.classes import MEND, borne_out, by_name, conventions
from conceptlens.discovery.task import Head
from conceptlens.errors import ConceptLensError
from conceptlens.models.network import Network
from conceptlens.pipeline.probe import batches

Classes = Path | str | Sequence[str] | Mapping[str, int] | None
Files = list[tuple[str, Path]]  # digest and path


def find_images(folder: Path, unlabelled: bool, tally: Tally) -> dict[Path, str | None]:
    """Each image with its class folder, or with None if there are not two such folders."""
    images = [path.absolute() for path in list_images(folder)]
    if not images:
        raise ConceptLensError(f"{folder} holds no images. Give a folder of images, or of class folders.")
    folders = {} if unlabelled else class_folders(folder)
    if len(folders) < 2:
        return dict.fromkeys(images)
    found: dict[Path, str | None] = {path.absolute(): name for name in folders for path in folders[name]}
    loose = [path for path in images if path not in found]
    if len(loose) > len(found):
        raise ConceptLensError(
            f"{folder} has {len(found)} images in subfolders and {len(loose)} beside them. "
            "Move every image into its class folder, or add --unlabelled."
        )
    for path in loose:
        tally.add("skipped, in no class folder", path.name)
    return found


def class_names(classes: Classes, logits: int) -> dict[int, str]:
    """The names that the user gives to logits."""
    if classes is None:
        return {}
    given = (
        class_lists.read(Path(classes))
        if isinstance(classes, Path | str)
        else class_lists.from_value(classes)
    )
    if given.by_place and len(given.names) != logits:
        raise ConceptLensError(
            f"--classes lists {len(given.names)} names, and the model has {logits} logits. List one name for each "
            'logit, or say which is which in JSON such as {"cat": 3}.'
        )
    for logit, name in given.names.items():
        if not 0 <= logit < logits:
            raise ConceptLensError(
                f"--classes gives {name!r} logit {logit}, and the model's are 0 to {logits - 1}."
            )
    return given.names


@dataclass(frozen=True)
class Pairing:
    """The ways in which folders may stand for logits. Unless it is `certain`, the predictions must choose."""

    folders: list[str]
    ways: list[list[int]]
    certain: bool

    @classmethod
    def of(cls, folders: list[str], given: dict[int, str], own: dict[int, str], logits: int) -> "Pairing":
        named = by_name(folders, given or own)
        if len(set(named.values())) == len(folders):
            return cls(folders, [[named[folder] for folder in folders]], True)
        missing = [folder for folder in folders if folder not in named]
        if not missing:
            raise ConceptLensError(f"Two folders name the same class. Merge them. {MEND}")
        shown = ", ".join(map(repr, missing[:5])) + (", …" if len(missing) > 5 else "")
        if given:
            raise ConceptLensError(f"--classes gives no single logit for the folders {shown}. {MEND}")
        if ways := conventions(folders, logits):
            return cls(folders, ways, False)
        raise ConceptLensError(
            f"There are {len(folders)} class folders and {logits} logits, and the model has no single class "
            f"named {shown}. {MEND}"
        )

    def labels(self, folders: Sequence[str | None], logits: Tensor) -> tuple[Tensor, dict[int, str]]:
        """Each image's logit, and the folder of each logit."""
        place: dict[str | None, int] = {folder: row for row, folder in enumerate(self.folders)}
        rows = np.array([place[folder] for folder in folders])
        counts = np.zeros((len(self.folders), logits.shape[1]), int)
        np.add.at(counts, (rows, logits.argmax(1).numpy()), 1)
        way = self.ways[0] if self.certain else borne_out(self.folders, self.ways, counts)
        return torch.tensor(way)[rows], dict(zip(way, self.folders, strict=True))


@torch.no_grad()
def read_grids(
    network: Network, layer: str, head: Head, files: Files, tally: Tally
) -> tuple[list[Path], Tensor, Tensor]:
    """The images that can be read, their grids (at two bytes a value) and their logits, in one pass."""
    shape = network.layer(layer)
    kept = torch.empty(len(files), shape.height, shape.width, shape.channels, dtype=torch.bfloat16)
    paths: list[Path] = []
    logits = []
    for images, pixels in batches(network, files, tally, "Reading images"):
        grids = network.grids(pixels, [layer])[layer]
        logits.append(head(grids).cpu())
        if not (grids.isfinite().all() and logits[-1].isfinite().all()):
            raise ConceptLensError(
                f"The model gives values that are not finite, at or near {images[0].path.name}. "
                "Check its weights, and use --precision fp32."
            )
        kept[len(paths) : len(paths) + len(images)] = grids.permute(0, 2, 3, 1)
        paths += [image.path for image in images]
    return paths, kept[: len(paths)].permute(0, 3, 1, 2), torch.cat(logits or [torch.empty(0)])
