"""The `ridge` recipe: u = argmin mean[(u·z − t)²] + λ‖u‖².

z is the whitened activation of a cell, and t the share of the cell that the mask covers. Both have half of
their mean over the image taken off. Taking off all of it would make a LoCE as much about what the
background lacks as about the object.
"""

import torch
from torch import Tensor

from conceptlens.loce.recipes import Problem, Recipe
from conceptlens.loce.targets import Packing, Targets
from conceptlens.loce.whitening import Whitening

PENALTY, CENTRING = 5.0, 0.5


def fit_ridge(views: Tensor, targets: Targets, whitening: Whitening) -> Tensor:
    """The LoCEs u/‖u‖, n × C. Samples with one image and one void share a factorisation."""
    _, count, height, width, channels = views.shape
    groups = Packing(list(zip(targets.images, targets.voids, strict=True)), views.device)
    # The concept's other objects count as background here. As void, each object would need its own system.
    cover, weight = targets.cover((height, width)).flatten(1), targets.not_void((height, width)).flatten(1)
    share = groups.pack((cover / weight.clamp(min=1e-6)).clamp_(max=1)).mT[:, None]
    weight = weight[groups.first][:, None, :, None]
    weight = weight / weight.sum(2, keepdim=True)

    def centred(values: Tensor, origin: Tensor | float) -> Tensor:
        centre = origin + CENTRING * (weight.mT @ values - origin)
        return (values - centre).mul_((weight / count).sqrt()).flatten(1, 2)

    a = centred(targets.select(views, groups).flatten(2, 3), whitening.mean)
    t = centred(share.expand(-1, count, -1, -1), 0)
    if channels < 2 * a.shape[1]:
        # For the filter f = Wu the penalty is λ·fᵀ(Σ + τI)f, and no activation has to be whitened.
        filters = _solve(torch.baddbmm(whitening.covariance, a.mT, a, beta=PENALTY), a.mT @ t)
        u = groups.unpack(filters.mT) @ whitening.inverse
    else:
        z = a @ whitening.matrix
        identity = torch.eye(z.shape[1], device=z.device)
        u = groups.unpack(_solve(torch.baddbmm(identity, z, z.mT, beta=PENALTY), t).mT @ z)
    return u / u.norm(dim=1, keepdim=True)


def _solve(systems: Tensor, right: Tensor) -> Tensor:
    factor, failed = torch.linalg.cholesky_ex(systems.mT)
    half = torch.linalg.solve_triangular(factor, right, upper=False)
    solution = torch.linalg.solve_triangular(factor.mT, half, upper=True)
    return solution.masked_fill_(failed[:, None, None] > 0, torch.nan)


def _fit(problem: Problem) -> Tensor:
    assert problem.whitening is not None
    return fit_ridge(problem.views, problem.targets, problem.whitening)


RECIPE = Recipe(_fit, whitened=True)
