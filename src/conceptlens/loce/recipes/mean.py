"""The `mean` recipe: u = W(ā − μ), the whitened mean of the activations under the mask.

As a probe, this is the linear discriminant between the object and all cells of the data set. Unlike `ridge`,
it does not set the object against its own image, so it costs one product and needs no background.
"""

from torch import Tensor

from conceptlens.loce.recipes import Problem, Recipe


def fit_mean(problem: Problem) -> Tensor:
    """The LoCEs u/‖u‖, n × C."""
    views, targets, whitening = problem.views, problem.targets, problem.whitening
    assert whitening is not None
    cover = targets.cover((views.shape[2], views.shape[3])).flatten(1)
    by_image = targets.by_image
    cells = targets.select(views, by_image).mean(1).flatten(1, 2)
    means = by_image.unpack(by_image.pack(cover / cover.sum(1, keepdim=True)) @ cells)
    u = (means - whitening.mean) @ whitening.matrix
    return u / u.norm(dim=1, keepdim=True)


RECIPE = Recipe(fit_mean, whitened=True)
