"""The commands `explain` and `attribute`."""

from pathlib import Path
from typing import Annotated, Unpack

import typer
from typer import Argument, Option

import conceptlens as cl
from conceptlens.cli.options import Json, Overwrite, StudyPath, with_options
from conceptlens.cli.output import print_json, print_table, show
from conceptlens.cli.panels import DISCOVER
from conceptlens.errors import ConceptLensError
from conceptlens.options.attribution import ExplainOptions, StudyAttributionOptions, StudyConceptOptions
from conceptlens.options.declare import pick
from conceptlens.options.report import ResultOptions
from conceptlens.progress import note

commands = typer.Typer()

SHOWN_CLASSES, SHOWN_CONCEPTS = 20, 3


@commands.command(rich_help_panel=DISCOVER)
@with_options
def explain(
    study: StudyPath,
    image: Annotated[
        str | None, Argument(help="One of the study's, or any file. Default: the weak spots' errors.")
    ] = None,
    out: Annotated[
        Path | None, Option("--out", "-o", help="Draw the explanation into this PNG file.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
    **options: Unpack[ExplainOptions],
) -> None:
    """The concepts behind one prediction. Without an image, add them to the report's weak spots."""
    opened = cl.open_study(study)
    if image is None:
        general = pick(options, StudyConceptOptions)
        if out or len(general) < len(options):
            raise ConceptLensError("--out, --target, --against, --box and --top are for one image. Name it.")
        show(opened.explain_weak_spots(**general), as_json, "The concepts behind the weak spots' errors")
        report = opened.report(overwrite=overwrite, **pick(options, ResultOptions))
        note(f"Open an error under “Weak spots” in {report}")
        return
    found = opened.explain(image, picture=out, overwrite=overwrite, **options)
    if as_json:
        facts = {name: getattr(found, name) for name in ("layer", "target", "against", "output", "box")}
        print_json(facts | {"concepts": found.table()})
    else:
        print_table(found.table(), f"{found.question} In {found.layer}")
    if out:
        note(f"The picture is in {out}")


@commands.command(rich_help_panel=DISCOVER)
@with_options
def attribute(study: StudyPath, as_json: Json = False, **options: Unpack[StudyAttributionOptions]) -> None:
    """How much each concept drives each class, with TCAV scores."""
    table = cl.open_study(study).attribute(**options)
    if as_json:
        print_json(table)
        return
    classes = table["target"].unique()
    if len(classes) > 1:
        table = table[table["target"].isin(classes[:SHOWN_CLASSES])].groupby("target").head(SHOWN_CONCEPTS)
        note("These are the commonest classes' strongest concepts. --json lists all.")
    print_table(table, "What the model's classes rest on")
