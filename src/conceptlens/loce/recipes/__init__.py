"""The ways to fit a LoCE. A recipe is a module here with a `RECIPE`, named in `options.fit.RECIPES`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from conceptlens.errors import unknown
from conceptlens.options.fit import RECIPES

if TYPE_CHECKING:
    from torch import Tensor

    from conceptlens.loce.settings import FitSettings
    from conceptlens.loce.targets import Targets
    from conceptlens.loce.whitening import Whitening


@dataclass(frozen=True)
class Problem:
    """A batch of samples to fit in one layer."""

    views: Tensor
    targets: Targets
    settings: FitSettings
    whitening: Whitening | None = None  # for a `whitened` recipe
    seeds: list[int] | None = None  # each sample's, for a random start
    toward: Tensor | None = None  # each sample's global vector, if the settings need one


@dataclass(frozen=True)
class Recipe:
    fit: Callable[[Problem], Tensor]  # gives the LoCEs, n × C
    # Whether the LoCEs are unit vectors on whitened activations, whose maps get a fitted threshold.
    whitened: bool = False
    published: bool = False  # then samples and resizing are by default the paper's too
    options: tuple[str, ...] = ()  # the settings that only some recipes heed, and this one does


def recipe_named(name: str) -> Recipe:
    if name not in RECIPES:
        raise unknown("recipe", name, RECIPES)
    return import_module(f"{__name__}.{name}").RECIPE
