"""Fits one layer's LoCEs by any recipe, and reads them as masks."""

from dataclasses import dataclass

import torch
from torch import Tensor

from conceptlens.loce import thresholds
from conceptlens.loce.recipes import Problem
from conceptlens.loce.resample import resize
from conceptlens.loce.settings import FitSettings
from conceptlens.loce.targets import Targets, project
from conceptlens.loce.whitening import Whitening


@dataclass(frozen=True)
class Probe:
    settings: FitSettings
    whitening: Whitening | None = None  # for a whitened recipe

    def fit(
        self, views: Tensor, targets: Targets, seeds: list[int] | None = None, toward: Tensor | None = None
    ) -> Tensor:
        """The LoCEs. `seeds` are for a random start, and `toward` holds each sample's global vector."""
        problem = Problem(views, targets, self.settings, self.whitening, seeds, toward)
        return self.settings.method.fit(problem)

    def scaled(self, centroids: Tensor) -> Tensor:
        """Means of whitened LoCEs get unit length again, so that their maps can be compared."""
        return centroids if self.whitening is None else torch.nn.functional.normalize(centroids)

    def raw(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """The filters and offsets that give the vectors' maps from raw activations."""
        if self.whitening is None:
            return vectors, vectors.new_zeros(len(vectors))
        filters = vectors @ self.whitening.matrix
        return filters, -filters @ self.whitening.mean

    def read(self, views: Tensor, targets: Targets, vectors: Tensor) -> dict[str, Tensor]:
        """What a study keeps of each fit. Only a whitened recipe has a fitted threshold."""
        filters, offset = self.raw(vectors)
        projections = project(views, targets, filters[:, None])[:, 0, 0] + offset[:, None, None]
        maps, truth = resize(projections, thresholds.SHAPE), targets.at(thresholds.SHAPE)
        # A mask that fills its image has nothing to be told from, so its fit cannot miss.
        fills = (truth[1] - truth[0]).amax((1, 2)) < 1e-4
        threshold = offset
        if self.whitening is not None:
            threshold = torch.where(fills, 0, thresholds.fit_thresholds(maps, *truth))
        iou, status = thresholds.judge(maps.sub_(threshold[:, None, None]), *truth)
        fills &= status != thresholds.STATUSES.index("not finite")
        iou, status = torch.where(fills, 1, iou), torch.where(fills, 0, status)
        largest = torch.finfo(torch.float16).max
        return {
            "vectors": vectors,
            "filters": filters,
            "bias": offset - threshold,
            "threshold": threshold,
            "iou": iou,
            "status": status,
            "projections": (projections - threshold[:, None, None]).clamp_(-largest, largest).half(),
        }
