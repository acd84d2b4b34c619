"""The command that lists labels that are probably wrong or absent."""

from typing import TYPE_CHECKING, Annotated, Unpack

import typer
from typer import Option

import conceptlens as cl
from conceptlens.cli.options import Concept, Json, StudyPath, with_options
from conceptlens.cli.output import print_json, print_table, show_samples
from conceptlens.cli.panels import LABELS
from conceptlens.options.suspects import SuspectOptions
from conceptlens.progress import note

if TYPE_CHECKING:
    from pandas import DataFrame

commands = typer.Typer()
LINES = 20


@commands.command(rich_help_panel=LABELS)
@with_options
def suspects(
    study: StudyPath,
    kind: Annotated[str | None, Option(help="Only class, missing, box, spurious, twice or copy.")] = None,
    concept: Concept = None,
    top: Annotated[int | None, Option(min=1, help=f"How many to list. Default: {LINES}.")] = None,
    likely: Annotated[bool, Option("--likely", help="List all the likely ones, and no others.")] = False,
    layer: Annotated[
        str | None, Option(help="For class folders, the layer to judge by. Default: the best.")
    ] = None,
    twice: Annotated[
        bool, Option("--twice", help="List the regions that two concepts share instead.")
    ] = False,
    as_json: Json = False,
    **options: Unpack[SuspectOptions],
) -> None:
    """Labels that are probably wrong or absent, with a correction for each."""
    opened = cl.open_study(study)
    if twice:
        pairs = _first(opened.labelled_twice(concept), top or LINES)
        show_samples(pairs, opened.folder, as_json, "Regions labelled twice", "No region is labelled twice.")
        return
    table = opened.suspects(concept, layer, kind=kind, **options)
    for line in table.attrs["notes"]:
        note(line)
    counts = table.loc[table["likely"], "kind"].value_counts()
    summary = ", ".join(f"{count:,} {name}" for name, count in counts.items())
    note(f"Likely faults: {summary}." if summary else "No label is likely to be wrong.")
    shown = _first(table[table["likely"]], top) if likely else _first(table, top or LINES)
    if as_json:
        print_json(shown.drop(columns="row"))
    elif not shown.empty:
        print_table(_readable(shown), "Suspect labels, most likely first")


def _first(table: "DataFrame", top: int | None) -> "DataFrame":
    if top and len(table) > top:
        note(f"These are {top:,} of {len(table):,}. --top lists more.")
    return table.iloc[:top]


def _readable(table: "DataFrame") -> "DataFrame":
    whole_image = table["cause"] != "object"
    return table[
        ["kind", "image", "annotation_ids", "concept", "suggested", "box", "score", "likely"]
    ].assign(
        kind=table["kind"].mask(whole_image, table["cause"]),
        annotation_ids=table["annotation_ids"].mask(whole_image, "all"),
        box=[[round(side) for side in box] for box in table["box"]],
        likely=table["likely"].map({True: "yes", False: "no"}),
    )
