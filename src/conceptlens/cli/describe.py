"""The `describe` command."""

from pathlib import Path
from typing import Annotated, Unpack

import typer
from typer import Argument, Option

import conceptlens as cl
from conceptlens.cli.options import Json, Model, ModelLayer, Overwrite, with_options
from conceptlens.cli.output import print_json, print_table
from conceptlens.cli.panels import DISCOVER
from conceptlens.options.concepts import DescribeOptions
from conceptlens.outputs import PAGE, Output
from conceptlens.progress import note

commands = typer.Typer()

DEFAULT_PAGE = Path("descriptions.html")


@commands.command(rich_help_panel=DISCOVER)
@with_options
def describe(
    model: Model,
    folder: Annotated[Path, Argument(metavar="FOLDER", help="The probe images.")],
    layer: ModelLayer,
    vectors: Annotated[Path | None, Option(help="A .npy file with one CAV a row.")] = None,
    out: Annotated[
        Path | None,
        Option(
            "--out", "-o", help=f"The page with the crops. Default: {DEFAULT_PAGE}, and none with --json."
        ),
    ] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
    **options: Unpack[DescribeOptions],
) -> None:
    """Name given CAVs, or a layer's channels, from the images that they respond to most."""
    page = out if as_json else out or DEFAULT_PAGE
    if page:
        Output(page, PAGE, overwrite)  # a refusal should not wait for the work
    found = cl.describe(model, folder, layer=layer, vectors=vectors, **options)
    if as_json:
        print_json(found.records())
    else:
        table = found.table().assign(common=[each.title for each in found])
        print_table(table.drop(columns="scores").dropna(axis=1, how="all"))
    if page:
        note(f"The crops behind the words are in {found.save(page, overwrite=overwrite)}")
