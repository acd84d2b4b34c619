"""Keeps a reduced copy of each image's cells during the fit, so that checking labels needs no model.

Two layers are kept: the one with the most cells, and the last. Each is whitened, cut to its leading
components, and rounded to one byte a number. That is at most 350 kB an image.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from conceptlens.audit.scenes import Cells
from conceptlens.loce.fitting.collectors import ArrayCollector, Occasion, Seen
from conceptlens.store.folder import Arrays

if TYPE_CHECKING:
    from torch import Tensor

    from conceptlens.loce.whitening import Whitening

NAME = "cells"
#: The components and the number of cells that are kept at most. A larger grid is averaged down.
LIMITS = {"fine": (48, 2500), "deep": (128, 1750)}
STEP = 1 / 16  # of the rounding. A whitened component has a standard deviation below 1


def cell_collector(occasion: Occasion) -> ArrayCollector | None:
    """Class folders have no places to check, and the paper's recipes no whitening."""
    if occasion.kind == "classes" or not occasion.settings.method.whitened:
        return None
    return ArrayCollector(occasion.study, NAME, "grids", _Reducer(occasion.layers))


def restored(arrays: Arrays) -> Cells:
    return Cells(arrays["fine"] * np.float32(STEP), arrays["deep"] * np.float32(STEP))


@dataclass
class _Reducer:
    layers: Sequence[str]
    projections: dict[str, Tensor] = field(default_factory=dict)

    def __call__(self, seen: Seen) -> list[Arrays]:
        finest = max(self.layers, key=lambda layer: seen.grids[layer][0, 0].numel())
        fine, deep = (
            self._reduced(seen, layer, *LIMITS[part])
            for part, layer in (("fine", finest), ("deep", self.layers[-1]))
        )
        return [{"fine": one, "deep": other} for one, other in zip(fine, deep, strict=True)]

    def _reduced(self, seen: Seen, layer: str, components: int, most: int) -> np.ndarray:
        from conceptlens.loce.resample import area

        grids, whitening = seen.grids[layer], seen.whitenings[layer]
        if layer not in self.projections:
            self.projections[layer] = _principal_axes(whitening)
        cells = (grids.permute(0, 2, 3, 1) - whitening.mean) @ self.projections[layer][:, :components]
        height, width = cells.shape[1:3]
        if height * width > most:
            scale = (most / (height * width)) ** 0.5
            rows, columns = (area(side, max(int(side * scale), 1), cells.device) for side in (height, width))
            cells = (rows @ cells.permute(0, 3, 1, 2) @ columns.T).permute(0, 2, 3, 1)
        return (cells.nan_to_num() / STEP).round().clamp(-127, 127).char().contiguous().cpu().numpy()


def _principal_axes(whitening: Whitening) -> Tensor:
    """C × C: whitens, and orders the components by falling variance."""
    import torch

    scales, axes = torch.linalg.eigh(whitening.matrix.cpu().double())
    # An axis and its opposite are equally right, but a fit that resumes elsewhere must choose the same.
    signs = axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()
    return (axes * signs * scales).to(whitening.matrix)
