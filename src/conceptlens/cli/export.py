"""The command that writes a study's results for other tools."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import conceptlens as cl
from conceptlens.cli.options import Json, Overwrite, StudyPath
from conceptlens.cli.output import print_json, print_text
from conceptlens.cli.panels import PREPARE

commands = typer.Typer()


@commands.command(rich_help_panel=PREPARE)
def export(
    study: StudyPath,
    file: Annotated[Path, Argument(metavar="FILE", help="Its suffix chooses: .parquet, .csv or .json.")],
    layer: Annotated[
        str | None, Option(help="Only this layer. Default: all, and for .json the best.")
    ] = None,
    analysis: Annotated[
        bool, Option("--analysis/--no-analysis", help="Add sub-concepts and map coordinates to a table.")
    ] = True,
    top: Annotated[
        int | None, Option(min=1, help="For .json: this many suspects. Default: the likely ones.")
    ] = None,
    names: Annotated[
        bool, Option("--names/--no-names", help="For .json: take the naming encoder's second opinion.")
    ] = True,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write the LoCEs as a table (.parquet, .csv), or the suspect annotations as a COCO file (.json)."""
    path = cl.open_study(study).export(
        file, layer, analysis=analysis, top=top, names=names, overwrite=overwrite
    )
    if json:
        print_json({"file": path})
    else:
        print_text(f"Wrote {path}")
