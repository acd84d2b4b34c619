"""Concept vectors of any origin, completed with what attribution needs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from conceptlens.concepts.attribution.contributions import amounts, contributions, regressed
from conceptlens.concepts.dictionary import CellSample
from conceptlens.concepts.vectors import ConceptVectors
from conceptlens.data.image_file import ImageFile
from conceptlens.loce.fitting.stream import Loader
from conceptlens.progress import track

CALIBRATION_IMAGES = 64


def with_directions(vectors: ConceptVectors, loader: Loader, files: Sequence[ImageFile]) -> ConceptVectors:
    """Vectors that come without `directions` get them, and biases to match, from some of the images."""
    if vectors.directions is not None:
        return vectors
    some = sorted(sorted(files, key=lambda file: file.digest)[:CALIBRATION_IMAGES], key=loader.size_of)
    sample = CellSample(len(some))
    # Whoever reads all the images reports the unreadable ones.
    for _, pixels in loader.batches(
        track(some, "Measuring the concepts"), lambda file: file, lambda *_: None
    ):
        sample.add(loader.network.grids(pixels, [vectors.layer])[vectors.layer])
    cells = sample.cells
    biases, directions = regressed(cells, _like(vectors.filters, cells))
    return replace(vectors, biases=biases.numpy(force=True), directions=directions.numpy(force=True))


def amount_maps(vectors: ConceptVectors, grids: Tensor) -> Tensor:
    """B × K × h × w."""
    return amounts(grids, _like(vectors.filters, grids), _like(vectors.biases, grids))


def contribution_maps(vectors: ConceptVectors, grid: Tensor, gradients: Tensor) -> Tensor:
    """T × K × h × w, from one image's grid and the gradients of its T targets."""
    assert vectors.directions is not None
    return contributions(amount_maps(vectors, grid[None]), _like(vectors.directions, grid), gradients)


def _like(array: np.ndarray, other: Tensor) -> Tensor:
    return torch.tensor(array).to(other)
