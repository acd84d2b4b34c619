"""The command that says on what kind of object the model fails."""

from pathlib import Path
from typing import Annotated, Unpack

import typer
from typer import Option

import conceptlens as cl
from conceptlens.cli.options import Json, Overwrite, StudyPath, with_options
from conceptlens.cli.output import print_json, print_table, print_text, show, with_ids
from conceptlens.cli.panels import LABELS
from conceptlens.errors import ConceptLensError
from conceptlens.options.predictions import ErrorOptions

commands = typer.Typer()


@commands.command(rich_help_panel=LABELS)
@with_options
def weak_spots(
    study: StudyPath,
    slice: Annotated[str | None, Option(help="List this slice's objects. Give its id or its place.")] = None,
    out: Annotated[
        Path | None,
        Option("--out", "-o", help="With --slice: a .csv file for the list, or .json for a query."),
    ] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
    **options: Unpack[ErrorOptions],
) -> None:
    """The slices on which the model fails more than their concept and size predict."""
    if out and slice is None:
        raise ConceptLensError("--out writes one slice. Choose it with --slice.")
    opened = cl.open_study(study)
    if slice is not None:
        members = opened.slice_members(slice, out=out, overwrite=overwrite, **options)
        if out and not as_json:
            print_text(f"Wrote {out}")
        else:
            show(members if as_json else members.drop(columns=["id", "x0", "y0", "x1", "y1"]), as_json)
        return
    table = opened.weak_spots(**options)
    if as_json:
        print_json(with_ids(table, opened.folder))
    elif table.empty:
        print_text("No slice fails more than its concepts and sizes predict.")
    else:
        shown = table[["id", "title", "failure", "objects", "errors", "extra_errors", "rate", "expected"]]
        shown = shown.assign(extra_errors=shown["extra_errors"].round().astype(int))
        print_table(shown, "Weak spots. The rates are measured on images that did not find them")
