"""The `check` command."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from conceptlens.cli.data_options import Data, with_data_options
from conceptlens.cli.fit_options import with_sample_options
from conceptlens.cli.model_options import with_model_options
from conceptlens.cli.options import Json, Model
from conceptlens.cli.output import print_json, print_table, print_text
from conceptlens.data.dataset import Tally

commands = typer.Typer()


@commands.command()
@with_model_options
@with_data_options
@with_sample_options
def check(
    model: Model,
    data: Data,
    sample_options: dict[str, Any],
    data_options: dict[str, Any],
    model_options: dict[str, Any],
    out: Annotated[Path, Option("--out", "-o", help="The contact sheet.")] = Path("conceptlens-check.png"),
    json: Json = False,
) -> None:
    """Before a long run: counts, skipped items, a time estimate and a contact sheet."""
    from conceptlens.api.check import check

    found = check(model, data, out, **sample_options, **data_options, **model_options)
    if json:
        print_json(
            {name: value for name, value in vars(found).items() if name != "trials"} | {"picture": out}
        )
        return
    print_table(found.concepts)
    print_text(
        f"Format {found.format}: {found.samples} samples of {len(found.concepts)} concepts "
        f"in {found.images} images."
    )
    for line in Tally(found.notes).lines():
        print_text(f"  {line}")
    print_text(f"Layers {', '.join(found.layers)}, at {found.size[0]}x{found.size[1]} on {found.device}.")
    print_text(f"The fit will take about {timedelta(seconds=max(1, round(found.seconds)))} (h:mm:ss).")
    print_text(f"Look at {out}: mask and cells should both lie on the object.")
