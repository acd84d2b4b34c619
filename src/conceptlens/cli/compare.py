"""The command that compares two studies."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Unpack

import typer
from typer import Argument, Option

import conceptlens as cl
from conceptlens.cli.options import Json, Overwrite, with_options
from conceptlens.cli.output import print_json, print_table, print_text, with_ids
from conceptlens.cli.panels import LABELS
from conceptlens.errors import ConceptLensError
from conceptlens.options.compare import CompareOptions
from conceptlens.outputs import PAGE, Output
from conceptlens.progress import note

if TYPE_CHECKING:
    from pandas import DataFrame

    from conceptlens.api.compare import Comparison

commands = typer.Typer()

SHOWN_CONCEPTS, SHOWN_SAMPLES = 20, 3
IN_JSON = [
    "regressed",
    "passed",
    "basis",
    "summary",
    "predictions",
    "samples",
    "k",
    "tolerance",
    "regressions",
    "layers",
    "concepts",
    "moved",
    "notes",
]


@commands.command(rich_help_panel=LABELS)
@with_options
def compare(
    a: Annotated[Path, Argument(metavar="A", help="The reference study.")],
    b: Annotated[Path, Argument(metavar="B", help="The study of the new model or checkpoint.")],
    fail_on_regression: Annotated[
        bool,
        Option(
            "--fail-on-regression", help="Exit with 1 if B is worse, and with 2 if that cannot be judged."
        ),
    ] = False,
    page: Annotated[bool, Option("--page/--no-page", help="Write the HTML page.")] = True,
    out: Annotated[Path | None, Option("--out", "-o", help="The page. Default: B/compare.html.")] = None,
    overwrite: Overwrite = False,
    json: Json = False,
    **options: Unpack[CompareOptions],
) -> None:
    """Compare two models or checkpoints on the images that both studies have."""
    if page and out:
        Output(out, PAGE, overwrite)  # a refusal should not wait for the comparison
    found = cl.compare(a, b, **options)
    path = _write_page(found, out, overwrite) if page else None
    for line in found.notes:
        note(line)
    if json:
        moved = with_ids(found.moved, found.b)
        for side in ("neighbours_a", "neighbours_b"):
            moved[side] = moved[side].map(found.b.ids)
        print_json(
            {name: getattr(found, name) for name in IN_JSON}
            | {"moved": moved, "flipped": with_ids(found.flipped, found.b), "page": path}
        )
    else:
        _print(found)
        print_text(found.summary + (f"\nPage: {path}" if path else ""))
    if fail_on_regression and found.regressed:
        raise typer.Exit(1)
    if fail_on_regression and found.obstacle:
        raise ConceptLensError(f"B cannot be judged. {found.obstacle}")


def _write_page(found: "Comparison", out: Path | None, overwrite: bool) -> Path | None:
    """The verdict does not depend on a page that was not asked for by name, as in a read-only study."""
    try:
        return found.report(out, overwrite=overwrite)
    except (OSError, ConceptLensError) as error:
        if out:
            raise
        note(f"No page was written ({error}). --out names another place for it.")
        return None


def _print(found: "Comparison") -> None:
    from conceptlens.failures.compare.summary import worst_first

    if len(table := found.predictions):
        shown = worst_first(table[table["concept"].isna() | table["verdict"].notna()])
        _print_first(
            shown.assign(concept=shown["concept"].fillna(shown["slice"]).fillna("all")),
            found.k,
            "Predictions",
        )
    print_table(_readable(found.layers, found.k), "Layers")
    if len(table):
        return  # the layers' concepts and samples are on the page
    judged = found.concepts.dropna(subset="verdict")
    if len(judged):
        _print_first(
            judged.sort_values(["verdict", "p_value"], ascending=[False, True]),
            found.k,
            "Concepts that changed",
        )
    if len(found.moved):
        moved = found.moved.groupby(["layer", "layer_b"], sort=False).head(SHOWN_SAMPLES)
        columns = ["layer", "image", "concept", "replaced", "precision_a", "precision_b"]
        print_table(moved[columns], "Samples whose neighbours changed most")


def _print_first(table: "DataFrame", k: int, title: str) -> None:
    if len(table) > SHOWN_CONCEPTS:
        title += f" (the first {SHOWN_CONCEPTS} of {len(table)} lines)"
    print_table(_readable(table.head(SHOWN_CONCEPTS), k), title)


def _readable(table: "DataFrame", k: int) -> "DataFrame":
    ends = zip(table["low"], table["high"], strict=True)
    if "layer" in table:
        same = table["layer"] == table["layer_b"]
        table = table.assign(layer=table["layer"].where(same, table["layer"] + " → " + table["layer_b"]))
    shown = table.assign(
        measure=table["measure"].replace({"precision": f"precision@{k}", "iou": "fit IoU"}),
        interval=[None if math.isnan(low) else f"{low:+.3f} to {high:+.3f}" for low, high in ends],
        verdict=table["verdict"].fillna(""),
    )
    shown = shown.filter(
        ["layer", "concept", "measure", "a", "b", "change", "interval", "lost", "gained", "verdict"]
    )
    return shown.rename(columns={"a": "A", "b": "B", "interval": "95% interval"})
