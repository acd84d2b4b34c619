"""The command that lists labels that are probably wrong."""

from typing import Annotated

import typer
from typer import Option

import conceptlens as cl
from conceptlens.cli.options import Concept, Json, Layer, StudyPath, Top
from conceptlens.cli.output import show_samples
from conceptlens.cli.panels import LABELS
from conceptlens.progress import note

commands = typer.Typer()


@commands.command(rich_help_panel=LABELS)
def suspects(
    study: StudyPath,
    concept: Concept = None,
    layer: Layer = None,
    top: Top = 20,
    twice: Annotated[bool, Option("--twice", help="List the regions that have two labels instead.")] = False,
    as_json: Json = False,
) -> None:
    """Labels that are probably wrong, with a suggested label."""
    opened = cl.open_study(study)
    pairs = opened.labelled_twice(concept)
    if twice:
        if len(pairs) > top:
            note(f"These are {top} of {len(pairs):,}. --top lists more.")
        show_samples(
            pairs.head(top), opened.folder, as_json, "Regions labelled twice", "No region is labelled twice."
        )
        return
    table = opened.suspects(concept, layer, top=top)
    title = f"Suspect labels in {opened.spaces[layer].layer}: above 0, the suggested concept fits better"
    show_samples(
        table,
        opened.folder,
        as_json,
        title,
        "A label can be judged only with two concepts, and two samples of its own.",
    )
    if len(pairs):
        note(f"Regions labelled as two concepts: {len(pairs):,}. --twice lists them.")
