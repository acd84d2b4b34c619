"""A classifier's images: where they are, and which logit each belongs to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from conceptlens.concepts.discovery.classes import MEND, borne_out, by_name, conventions
from conceptlens.data import class_lists
from conceptlens.data.dataset import Tally
from conceptlens.data.images import class_folders, list_images
from conceptlens.errors import ConceptLensError

Classes = Path | str | Sequence[str] | Mapping[str, int] | None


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


def class_names(classes: Classes, logits: int | None) -> dict[int, str]:
    """The names that the user gives to logits. Some detectors do not say how many they have."""
    if classes is None:
        return {}
    given = (
        class_lists.read(Path(classes))
        if isinstance(classes, Path | str)
        else class_lists.from_value(classes)
    )
    if logits is None:
        return given.names
    if given.by_place and len(given.names) != logits:
        raise ConceptLensError(
            f"--classes lists {len(given.names)} names, and the model has {logits} logits. "
            'List one name for each logit, or say which is which in JSON such as {"cat": 3}.'
        )
    for logit, name in given.names.items():
        if not 0 <= logit < logits:
            raise ConceptLensError(
                f"--classes gives {name!r} logit {logit}, and the model's are 0 to {logits - 1}."
            )
    return given.names


@dataclass(frozen=True)
class FolderOrders:
    """The ways in which folders may stand for logits. Unless it is `certain`, the predictions must choose."""

    folders: list[str]
    ways: list[list[int]]
    certain: bool

    @classmethod
    def of(
        cls, folders: list[str], given: dict[int, str], own: dict[int, str], logits: int
    ) -> "FolderOrders":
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
