"""The `search` command."""

from typing import Annotated

import typer
from typer import Argument, Option

import conceptlens as cl
from conceptlens.cli.options import Device, Json, StudyPath
from conceptlens.cli.output import show
from conceptlens.cli.panels import INSPECT
from conceptlens.options.declare import split_names

commands = typer.Typer()


@commands.command(rich_help_panel=INSPECT)
def search(
    study: StudyPath,
    text: Annotated[str, Argument(metavar="TEXT", help='What to look for, such as "a dog on a sofa".')],
    top: Annotated[int, Option(min=1, help="How many samples to list.")] = 10,
    concepts: Annotated[str | None, Option(help="Search, and encode, only these concepts, as a,b.")] = None,
    encoder: Annotated[str | None, Option(help="A SigLIP or CLIP model. Default: SigLIP.")] = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Find samples by words. The first search encodes the samples' crops; later ones reuse them."""
    opened = cl.open_study(study)
    found = opened.search(text, top=top, concepts=split_names(concepts), encoder=encoder, device=device)
    show(found if as_json else found.drop(columns="id"), as_json)
