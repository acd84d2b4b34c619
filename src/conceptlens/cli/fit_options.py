"""The options that say what is fitted, and how."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from conceptlens.cli.options import Seed, names, option_group

VARIANTS, PAPER, RAY = "Variants", "For the recipes paper and released", "Cluster"
BACKGROUNDS = 3


def _sample_options(
    layers: Annotated[
        str | None, Option(help="Names as `layers` lists them: a,b. Default: a middle, a deep and the last.")
    ] = None,
    concepts: Annotated[str | None, Option(help="Only these: a,b. Default: all.")] = None,
    recipe: Annotated[str, Option(help="How a LoCE is fitted: ridge, paper or released.")] = "ridge",
    seed: Seed = 0,
    per_instance: Annotated[
        bool, Option("--per-instance", help="One LoCE per object.", rich_help_panel=VARIANTS)
    ] = False,
    combine: Annotated[
        str | None, Option(help="Add a LoCE over all layers: concat or joint.", rich_help_panel=VARIANTS)
    ] = None,
    context_free: Annotated[
        bool, Option("--context-free", help="Fit each object on other backgrounds.", rich_help_panel=VARIANTS)
    ] = False,
    backgrounds: Annotated[
        int | None, Option(min=1, help=f"How many. Default: {BACKGROUNDS}.", rich_help_panel=VARIANTS)
    ] = None,
) -> dict[str, Any]:
    return {
        "layers": names(layers),
        "concepts": names(concepts),
        "recipe": recipe,
        "seed": seed,
        "per_instance": per_instance,
        "combine": combine,
        "backgrounds": backgrounds or BACKGROUNDS * context_free,
    }


def _fit_options(
    start: Annotated[
        str | None, Option(help="zeros (default), ones, uniform, normal or global.", rich_help_panel=PAPER)
    ] = None,
    resolution: Annotated[
        int | None, Option(help="The side of the map in the loss. Default: 100.", rich_help_panel=PAPER)
    ] = None,
    loss: Annotated[
        str | None, Option(help="paper (default), cross-entropy or dice.", rich_help_panel=PAPER)
    ] = None,
    pull: Annotated[
        float | None, Option(help="The weight of the pull toward the global vector.", rich_help_panel=PAPER)
    ] = None,
    toward: Annotated[
        Path | None, Option(help="The study whose GloCEs are the global vectors.", rich_help_panel=PAPER)
    ] = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Fit on Ray; `local` starts it here.", rich_help_panel=RAY)
    ] = None,
    workers: Annotated[
        int | None, Option(help="Default: one per GPU, or per core or two.", rich_help_panel=RAY)
    ] = None,
) -> dict[str, Any]:
    return locals()


with_sample_options = option_group("sample_options", _sample_options)
with_fit_options = option_group("fit_options", _fit_options)
