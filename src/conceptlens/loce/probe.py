"""Fits one layer's LoCEs by any recipe, and reads them as masks."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from conceptlens.loce import thresholds
from conceptlens.loce.descent import Loss, descend
from conceptlens.loce.recipe import Recipe
from conceptlens.loce.resample import resize
from conceptlens.loce.ridge import fit_ridge
from conceptlens.loce.targets import Targets, project
from conceptlens.loce.whitening import Whitening


@dataclass(frozen=True)
class Probe:
    recipe: Recipe
    whitening: Whitening | None = None  # for `ridge`

    def fit(
        self, views: Tensor, targets: Targets, seeds: list[int] | None = None, toward: Tensor | None = None
    ) -> Tensor:
        """The LoCEs. `seeds` are for a random start, and `toward` holds each sample's global vector."""
        if self.whitening is not None:
            return fit_ridge(views, targets, self.whitening)
        recipe = self.recipe
        loss = Loss(views, targets, recipe.resolution, recipe.loss, recipe.recipe == "released")
        start = views.new_full((len(targets.masks), views.shape[-1]), float(recipe.start == "ones"))
        if recipe.start in ("uniform", "normal"):
            generators = [np.random.default_rng(seed) for seed in seeds or range(len(start))]
            drawn = [getattr(each, recipe.start)(size=start.shape[1]) for each in generators]
            start = torch.from_numpy(np.array(drawn, np.float32)).to(start.device)
        if toward is None:
            return descend(loss, start)
        start = toward if recipe.start == "global" else start
        return descend(lambda vectors: loss(vectors) + 2 * recipe.pull * (vectors - toward), start)

    def scaled(self, centroids: Tensor) -> Tensor:
        """Means of `ridge` LoCEs get unit length again, so that their maps can be compared."""
        return centroids if self.whitening is None else torch.nn.functional.normalize(centroids)

    def raw(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """The filters and offsets that give the vectors' maps from raw activations."""
        if self.whitening is None:
            return vectors, vectors.new_zeros(len(vectors))
        filters = vectors @ self.whitening.matrix
        return filters, -filters @ self.whitening.mean

    def read(self, views: Tensor, targets: Targets, vectors: Tensor) -> dict[str, Tensor]:
        """What a study keeps of each fit. Only `ridge` has a fitted threshold."""
        filters, offset = self.raw(vectors)
        projections = project(views, targets, filters[:, None])[:, 0, 0] + offset[:, None, None]
        maps, truth = resize(projections, thresholds.SHAPE), targets.at(thresholds.SHAPE)
        threshold = offset if self.whitening is None else thresholds.fit_thresholds(maps, *truth)
        iou, status = thresholds.judge(maps.sub_(threshold[:, None, None]), *truth)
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
