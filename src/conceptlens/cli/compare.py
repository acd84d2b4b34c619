"""The command that compares two studies."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from conceptlens.cli.inspect import with_study_options
from conceptlens.cli.options import Json, names
from conceptlens.cli.output import print_json, print_table, print_text
from conceptlens.progress import note

if TYPE_CHECKING:
    from pandas import DataFrame

    from conceptlens.api.compare import Comparison

commands = typer.Typer()

SHOWN_CONCEPTS, SHOWN_SAMPLES = 20, 3
IN_JSON = [
    "regressed",
    "summary",
    "samples",
    "k",
    "tolerance",
    "regressions",
    "layers",
    "concepts",
    "moved",
    "notes",
]


@commands.command()
@with_study_options
def compare(
    a: Annotated[Path, Argument(metavar="A", help="The reference study.")],
    b: Annotated[Path, Argument(metavar="B", help="The study of the new model or checkpoint.")],
    study_options: dict[str, Any],
    layers: Annotated[
        str | None, Option(help="Layers, as x,y, or A's with B's, as x=u,y=v. Default: those of one name.")
    ] = None,
    fail_on_regression: Annotated[
        bool, Option("--fail-on-regression", help="Exit with 1 if a layer or a concept is worse in B.")
    ] = False,
    tolerance: Annotated[float, Option(help="A change up to this is no regression.")] = 0.02,
    top: Annotated[int, Option(min=0, help="Samples whose neighbours changed most, for each layer.")] = 10,
    page: Annotated[bool, Option("--page/--no-page", help="Write the HTML page.")] = True,
    out: Annotated[Path | None, Option("--out", "-o", help="The page. Default: B/compare.html.")] = None,
    json: Json = False,
) -> None:
    """Compare two models or checkpoints on the samples that both studies have."""
    from conceptlens.api.compare import compare

    pairs = None if layers is None else dict(map(_pair, names(layers) or []))
    found = compare(a, b, layers=pairs, tolerance=tolerance, top=top, **study_options)
    path = found.report(out) if page else None
    for line in found.notes:
        note(line)
    if json:
        print_json({name: getattr(found, name) for name in IN_JSON} | {"page": path})
    else:
        _print(found)
        print_text(found.summary + (f"\nPage: {path}" if path else ""))
    if fail_on_regression and found.regressed:
        raise typer.Exit(1)


def _pair(text: str) -> tuple[str, str]:
    one, _, two = (part.strip() for part in text.partition("="))
    return one, two or one


def _print(found: Comparison) -> None:
    print_table(_readable(found.layers, found.k), "Layers")
    judged = found.concepts.dropna(subset="verdict")
    if len(judged):
        shown = judged.sort_values(["verdict", "p_value"], ascending=[False, True]).head(SHOWN_CONCEPTS)
        more = f" (the first {len(shown)} of {len(judged)} changes)" if len(shown) < len(judged) else ""
        print_table(_readable(shown, found.k), f"Concepts that changed{more}")
    if len(found.moved):
        moved = found.moved.groupby(["layer", "layer_b"], sort=False).head(SHOWN_SAMPLES)
        columns = ["layer", "image", "concept", "replaced", "precision_a", "precision_b"]
        print_table(moved[columns], "Samples whose neighbours changed most")


def _readable(table: DataFrame, k: int) -> DataFrame:
    ends = zip(table["low"], table["high"], strict=True)
    shown = table.assign(
        layer=table["layer"].where(
            table["layer"] == table["layer_b"], table["layer"] + " → " + table["layer_b"]
        ),
        measure=table["measure"].replace({"precision": f"precision@{k}", "iou": "fit IoU"}),
        interval=[None if math.isnan(low) else f"{low:+.3f} to {high:+.3f}" for low, high in ends],
        verdict=table["verdict"].fillna(""),
    )
    shown = shown.filter(["layer", "concept", "measure", "a", "b", "change", "interval", "verdict"])
    return shown.rename(columns={"a": "A", "b": "B", "interval": "95% interval"})
