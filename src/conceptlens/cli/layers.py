"""The `layers` command."""

from typing import Any

import typer

from conceptlens.cli.model_options import with_model_options
from conceptlens.cli.options import Json, Model
from conceptlens.cli.output import print_json, print_table, print_text

commands = typer.Typer()


@commands.command()
@with_model_options
def layers(model: Model, model_options: dict[str, Any], as_json: Json = False) -> None:
    """List a model's usable layers with their shapes, and mark the defaults."""
    from conceptlens.api.layers import layers

    table = layers(model, **model_options)
    if as_json:
        print_json(table)
        return
    height, width = table.attrs["size"]
    print_table(table.assign(default=table["default"].map({True: "*", False: ""})))
    print_text(f"At {height}x{width}. Default: --layers {','.join(table['name'][table['default']])}")
