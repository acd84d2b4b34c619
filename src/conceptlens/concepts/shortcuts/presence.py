"""Tells which images have a concept, and where, by a linear discriminant on a layer's cells.

    filter = Σ⁻¹ d / (dᵀ Σ⁻¹ d)

Σ is the covariance of all cells, and d what the concept adds to one. So the concept adds 1 to a cell's score.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import interpolate

from conceptlens.concepts.shortcuts.edits import Box

SHRINKAGE = 0.1  # of the covariance towards a sphere
ZOOM = 4  # a map is enlarged this much, which places a peak between cells
LARGEST_SIDE = 0.45  # of a patch, as a share of the image's
MARGIN = 0.045  # a filter answers to the inside of a mark, and its rim has to be erased too


@dataclass(frozen=True, eq=False)
class CellWhitening:
    mean: Tensor
    precision: Tensor

    @classmethod
    def of(cls, cells: Tensor) -> "CellWhitening":
        covariance = torch.atleast_2d(cells.T.cov())
        sphere = (covariance.diagonal().mean() + 1e-12) * torch.eye(len(covariance))
        shrinkage = max(SHRINKAGE, min(len(covariance) / len(cells) / 4, 1))
        return cls(cells.mean(0), torch.linalg.inv(torch.lerp(covariance, sphere, shrinkage)))

    def filters(self, differences: Tensor) -> Tensor:
        """K × C → K × C."""
        raw = differences @ self.precision
        return raw / (raw * differences).sum(-1, keepdim=True).clamp(min=1e-12)

    def maps(self, grid: Tensor, filters: Tensor) -> Tensor:
        """h × w × C → h × w × K, or h × w for one filter. The mean cell scores 0."""
        return torch.inner(grid.float(), filters) - filters @ self.mean


def peak_box(scores: Tensor) -> Box:
    """The box around a map's peak, out to where the map falls to half of it."""
    fine = interpolate(scores[None, None], scale_factor=ZOOM, mode="bicubic")[0, 0].numpy()
    peak = np.unravel_index(fine.argmax(), fine.shape)
    parts = ndimage.label(fine >= min(fine[peak] / 2, fine[peak]))[0]
    rows, columns = ndimage.find_objects(parts)[parts[peak] - 1]
    (y0, y1), (x0, x1) = (
        _span(each, at, length) for each, at, length in zip((rows, columns), peak, fine.shape, strict=True)
    )
    return x0, y0, x1, y1


def _span(part: slice, peak: np.intp, length: int) -> tuple[float, float]:
    start, end = max(part.start / length - MARGIN, 0), min(part.stop / length + MARGIN, 1)
    if end - start > LARGEST_SIDE:
        start = min(max((peak + 0.5) / length - LARGEST_SIDE / 2, start), end - LARGEST_SIDE)
        end = start + LARGEST_SIDE
    return round(float(start), 4), round(float(end), 4)
