"""The `paper` recipe: the LoCE paper's loss, minimised by 50 steps of AdamW. `loce.descent` has the loss."""

import numpy as np
import torch
from torch import Tensor

from conceptlens.loce.descent import Loss, descend
from conceptlens.loce.recipes import Problem, Recipe
from conceptlens.loce.settings import DESCENT_OPTIONS


def fit_by_descent(problem: Problem, released: bool = False) -> Tensor:
    settings, toward = problem.settings, problem.toward
    loss = Loss(problem.views, problem.targets, settings.resolution, settings.loss, released)
    if toward is None:
        return descend(loss, _start(problem))
    start = toward if settings.start == "global" else _start(problem)
    return descend(lambda vectors: loss(vectors) + 2 * settings.pull * (vectors - toward), start)


def _start(problem: Problem) -> Tensor:
    kind, samples, channels = problem.settings.start, len(problem.targets.masks), problem.views.shape[-1]
    if kind not in ("uniform", "normal"):
        return problem.views.new_full((samples, channels), 1.0 if kind == "ones" else 0.0)
    generators = [np.random.default_rng(seed) for seed in problem.seeds or range(samples)]
    drawn = [getattr(each, kind)(size=channels) for each in generators]
    return torch.from_numpy(np.array(drawn, np.float32)).to(problem.views.device)


RECIPE = Recipe(fit_by_descent, published=True, options=DESCENT_OPTIONS)
