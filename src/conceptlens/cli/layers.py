"""The `layers` command."""

from typing import Unpack

import typer

import conceptlens as cl
from conceptlens.cli.options import Json, Model, with_options
from conceptlens.cli.output import print_json, print_table, print_text
from conceptlens.cli.panels import PREPARE
from conceptlens.options.model import ModelOptions

commands = typer.Typer()


@commands.command(rich_help_panel=PREPARE)
@with_options
def layers(model: Model, as_json: Json = False, **options: Unpack[ModelOptions]) -> None:
    """List a model's usable layers with their shapes, and mark the defaults."""
    table = cl.layers(model, **options)
    if as_json:
        print_json(table)
        return
    height, width = table.attrs["size"]
    print_table(table.assign(default=table["default"].map({True: "*", False: ""})))
    print_text(f"At {height}x{width}. Default: --layers {','.join(table['name'][table['default']])}")
