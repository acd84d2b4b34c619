"""Folders of example images → one CAV each."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from conceptlens.concepts.probe_set import ProbeSet, distinct_files
from conceptlens.concepts.supervised import NEGATIVE, held_out_auroc, midpoint_biases, train_cavs
from conceptlens.concepts.vectors import ConceptVectors
from conceptlens.data.dataset import Tally
from conceptlens.data.images import class_folders, list_images
from conceptlens.data.text import clean_name
from conceptlens.errors import ConceptLensError
from conceptlens.models.network import Network
from conceptlens.options.pixels import PixelOptions
from conceptlens.progress import note
from conceptlens.store.manifest import ModelRecord

FEWEST_EXAMPLES = 3


@dataclass(frozen=True, eq=False)
class Cavs(ConceptVectors):
    """Every field has a row for each concept."""

    images: list[int]
    auroc: list[float]  # cross-validated; 0.5 is chance

    @property
    def vectors(self) -> np.ndarray:
        """The filters, which have unit length."""
        return self.filters

    def table(self) -> pd.DataFrame:
        rows = np.arange(len(self.names))
        return pd.DataFrame(
            {"vector": rows, "concept": self.names, "images": self.images, "auroc": self.auroc}
        )


def fit_cavs(
    network: Network,
    model: ModelRecord,
    layer: str,
    folder: Path,
    negatives: Path | None = None,
    seed: int = 0,
    reading: PixelOptions | None = None,
) -> Cavs:
    layer, tally = network.layer(layer).name, Tally()
    names, label_of = _examples(folder.absolute(), negatives and negatives.absolute(), tally)
    found, means = [], []
    examples = ProbeSet(network, distinct_files(label_of, tally), tally, reading)
    for images, pixels in examples.batches("Reading images", grouped=True):
        found += [label_of[image.path] for image in images]
        means.append(network.grids(pixels, [layer])[layer].mean((2, 3)).cpu().numpy())
    for line in tally.lines():
        note(line)

    labels = np.array(found, int)
    for label, name in [*enumerate(names), *([(NEGATIVE, str(negatives))] if negatives else [])]:
        if (count := (labels == label).sum()) < FEWEST_EXAMPLES:
            raise ConceptLensError(
                f"{name!r} has {count} different images that can be read, and needs {FEWEST_EXAMPLES}. "
                "Some dozens give a steady CAV."
            )
    features = np.concatenate(means)
    if not np.isfinite(features).all() or not features.std(0).any():
        raise ConceptLensError(
            f"{layer} is constant or not finite on these images. Check the model's weights."
        )
    counts = np.bincount(labels[labels != NEGATIVE]).tolist()
    filters, auroc = (
        train_cavs(features, labels),
        held_out_auroc(features, labels, seed, examples.groups()).tolist(),
    )
    return Cavs(layer, filters, midpoint_biases(filters, features, labels), names, model, counts, auroc)


def _examples(folder: Path, negatives: Path | None, tally: Tally) -> tuple[list[str], dict[Path, int]]:
    """The concepts' names, and each image's label. The negatives may lie among the concepts' folders."""
    others = dict.fromkeys(list_images(negatives) if negatives else [], NEGATIVE)
    concepts = {
        name: paths
        for name, paths in sorted(class_folders(folder).items())
        if not all(path in others for path in paths)
    }
    images = [path for path in list_images(folder) if path not in others]
    if not images:
        raise ConceptLensError(f"{folder} holds no example images. Give one subfolder for each concept.")
    concepts = concepts or {clean_name(folder.resolve().name): images}
    if len(concepts) < 2 and negatives is None:
        raise ConceptLensError(
            f"{folder} holds one concept, with nothing to set it against. "
            "Give one subfolder for each of several concepts, or add --negatives with other images."
        )
    labels = {path: label for label, paths in enumerate(concepts.values()) for path in paths} | others
    for path in images:
        if path not in labels:
            tally.add("skipped, in no concept's folder", path.name)
    return list(concepts), labels
