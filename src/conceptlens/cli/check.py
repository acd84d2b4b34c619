"""The `check` command."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Unpack

import typer
from typer import Option

import conceptlens as cl
from conceptlens.cli.options import (
    Data,
    Json,
    Model,
    Overwrite,
    with_options,
)
from conceptlens.cli.output import extent, print_json, print_table, print_text
from conceptlens.cli.panels import MAIN
from conceptlens.data.dataset import Tally
from conceptlens.options.fit import CheckOptions

commands = typer.Typer()


@commands.command(rich_help_panel=MAIN)
@with_options
def check(
    model: Model,
    data: Data,
    out: Annotated[Path, Option("--out", "-o", help="The contact sheet.")] = Path("conceptlens-check.png"),
    overwrite: Overwrite = False,
    json: Json = False,
    **options: Unpack[CheckOptions],
) -> None:
    """Before a long run: counts, skipped items, a time estimate and a contact sheet."""
    found = cl.check(model, data, out, overwrite=overwrite, **options)
    if json:
        print_json(
            {name: value for name, value in vars(found).items() if name != "trials"} | {"picture": out}
        )
        return
    print_table(found.concepts)
    print_text(f"Format {found.format}: {extent(found.samples, len(found.concepts), found.images)}.")
    for line in Tally(found.notes).lines():
        print_text(f"  {line}")
    if found.pixels:
        print_text(found.pixels)
    print_text(f"Layers {', '.join(found.layers)}, at {found.size[0]}x{found.size[1]} on {found.device}.")
    print_text(f"The fit will take about {timedelta(seconds=max(1, round(found.seconds)))} (h:mm:ss).")
    print_text(f"Look at {out}: mask and cells should both lie on the object.")
