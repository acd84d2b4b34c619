"""`conceptlens search`."""

from typing import Annotated

import typer
from typer import Argument, Option

from conceptlens.cli.describe import EncoderName
from conceptlens.cli.options import Device, Json, StudyPath, names
from conceptlens.cli.output import show

commands = typer.Typer()


@commands.command()
def search(
    study: StudyPath,
    text: Annotated[str, Argument(metavar="TEXT", help='What to look for, such as "a dog on a sofa".')],
    top: Annotated[int, Option(min=1, help="How many samples to list.")] = 10,
    concepts: Annotated[str | None, Option(help="Search, and encode, only these concepts, as a,b.")] = None,
    encoder: EncoderName = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Find samples by words. The first search encodes the samples' crops; later ones reuse them."""
    from conceptlens.api.study import open_study

    found = open_study(study).search(text, top=top, concepts=names(concepts), encoder=encoder, device=device)
    show(found, as_json)
