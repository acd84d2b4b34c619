"""The commands that find a model's shortcuts and repair them."""

import os
from pathlib import Path
from typing import Annotated, Unpack

import typer
from typer import Option

import conceptlens as cl
from conceptlens.cli.options import Json, StudyPath, with_options
from conceptlens.cli.output import print_json, print_text
from conceptlens.cli.panels import LABELS
from conceptlens.errors import ConceptLensError
from conceptlens.options.declare import pick
from conceptlens.options.report import ReportOptions
from conceptlens.options.shortcuts import RepairOptions, ShortcutOptions
from conceptlens.progress import note
from conceptlens.wording import counted

commands = typer.Typer()


@commands.command(rich_help_panel=LABELS)
@with_options
def shortcuts(
    study: StudyPath,
    report: Annotated[bool, Option(help="Write the study's report again, with the shortcuts.")] = True,
    as_json: Json = False,
    **options: Unpack[ShortcutOptions],
) -> None:
    """Find what drives a class without showing it, and prove that by editing images."""
    opened = cl.open_study(study, model=options.get("model"))
    found = opened.shortcut_search(**options)
    if as_json:
        print_json(found.table())
    else:
        for each in found.shortcuts:
            verdict = (
                f"Confirmed, in {counted(len(each.images), 'image')}."
                if each.confirmed
                else f"Not confirmed. {each.doubt}"
            )
            print_text(f"{each.id}  {found.sentence(each)} {verdict}")
        if found.confirmed:
            out = "repaired.safetensors" if found.task == "classification" else "extra-images"
            print_text(f"Next: conceptlens repair {study} --shortcut {found.confirmed[0].id} -o {out}")
        else:
            print_text(
                f"No shortcut is confirmed, among {counted(found.screened, 'candidate')} that were tried."
            )
    if report and os.access(opened.path, os.W_OK):
        try:
            naming = {name: value for name, value in options.items() if name != "classes"}
            note(f"Wrote {opened.report(**pick(naming, ReportOptions))}")
        except ConceptLensError as error:
            note(f"The study keeps the shortcuts, but `conceptlens report` has to add them. {error}")


@commands.command(rich_help_panel=LABELS)
@with_options
def repair(
    study: StudyPath,
    shortcut: Annotated[str, Option(help="Its id, from `conceptlens shortcuts`.", metavar="ID")],
    out: Annotated[
        Path,
        Option(
            "--out",
            "-o",
            help="A .safetensors file for a classifier's weights, or a folder for edited images.",
        ),
    ],
    as_json: Json = False,
    **options: Unpack[RepairOptions],
) -> None:
    """Write weights that do without a shortcut, or edited images to train on."""
    result = cl.open_study(study).repair(shortcut, out, **options)
    if as_json:
        print_json(result.as_json())
    elif result.after:
        print_text(
            f"{result.summary()} That is on held-out groups.\nWrote {result.path}. Load it with --weights."
        )
    else:
        print_text(f"Wrote {result.path}: {result.summary()}")
