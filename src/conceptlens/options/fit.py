"""The options that say what is fitted, and how."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypedDict

from conceptlens.options.declare import Flag, Names, split_names
from conceptlens.options.labels import LabelOptions
from conceptlens.options.model import ModelOptions
from conceptlens.options.pixels import PixelOptions
from conceptlens.options.predictions import PredictionOptions

# Each is a module of `conceptlens.loce.recipes`. The first is the default.
RECIPES = ("mean", "ridge", "paper", "released")
BACKGROUNDS = 3
VARIANTS, PAPER, CLUSTER = "Variants", "For the recipes paper and released", "Cluster"

GroupBy = Annotated[
    str | None,
    Flag("Images that belong together, by their path: `folder`, or a regular expression.", metavar="RULE"),
]


class LoceOptions(TypedDict, total=False):
    """What decides a LoCE. A study keeps these as its `FitSettings`."""

    recipe: Annotated[str | None, Flag(f"How a LoCE is fitted: {', '.join(RECIPES)}. Default: the first.")]
    seed: Annotated[int | None, Flag("Seeds every random choice. Default: 0.")]
    per_image: Annotated[bool | None, Flag("One LoCE for all of a concept's objects in an image.", VARIANTS)]
    per_instance: Annotated[
        bool | None, Flag("One LoCE per object, also with the recipes paper and released.", VARIANTS)
    ]
    stretch: Annotated[bool | None, Flag("Stretch every image to one input size.", VARIANTS)]
    combine: Annotated[str | None, Flag("Add a LoCE over all layers: concat or joint.", VARIANTS)]
    context_free: Annotated[bool | None, Flag("Fit each object on other backgrounds.", VARIANTS)]
    backgrounds: Annotated[int | None, Flag(f"How many. Default: {BACKGROUNDS}.", VARIANTS)]
    start: Annotated[str | None, Flag("zeros (default), ones, uniform, normal or global.", PAPER)]
    resolution: Annotated[int | None, Flag("The side of the map in the loss. Default: 100.", PAPER)]
    loss: Annotated[str | None, Flag("paper (default), cross-entropy or dice.", PAPER)]
    pull: Annotated[float | None, Flag("The weight of the pull toward the global vector.", PAPER)]


class CheckOptions(LoceOptions, LabelOptions, PixelOptions, ModelOptions, total=False):
    # In Python, a layer is a name or the module itself.
    layers: Annotated[
        Sequence[Any] | Any | None,
        Flag("Names as `layers` lists them: a,b. Default: a middle, a deep and the last.", parse=split_names),
    ]
    concepts: Annotated[Names, Flag("Only these: a,b. Default: all.", parse=split_names)]


class FitOptions(CheckOptions, PredictionOptions, total=False):
    group_by: GroupBy
    toward: Annotated[
        Path | str | Mapping[str, Mapping[str, Any]] | None,
        Flag("The study whose GloCEs are the global vectors.", PAPER),
    ]
    ray: Annotated[str | None, Flag("Fit on Ray; `local` starts it here.", CLUSTER, metavar="ADDRESS")]
    workers: Annotated[int | None, Flag("Default: one per GPU, or per core or two.", CLUSTER)]
