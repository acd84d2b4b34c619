"""The command that writes corrected labels."""

import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import conceptlens as cl
from conceptlens.cli.options import Json, Overwrite, StudyPath
from conceptlens.cli.output import print_json, print_text
from conceptlens.cli.panels import LABELS
from conceptlens.progress import note
from conceptlens.wording import counted

commands = typer.Typer()


@commands.command(rich_help_panel=LABELS)
def fix(
    study: StudyPath,
    decisions: Annotated[
        Path,
        Argument(
            metavar="DECISIONS",
            help="The report's download, or a list from `suspects --json`, all of which counts as accepted.",
        ),
    ],
    out: Annotated[
        Path,
        Option(
            "--out",
            "-o",
            metavar="NEW",
            help="A folder for labels and images. For COCO and CSV, also a file.",
        ),
    ],
    as_coco: Annotated[bool, Option("--as-coco", help="Write COCO, whatever the labels' format.")] = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Write a corrected copy of the labels, in their own format. The originals stay as they are."""
    fixed = cl.open_study(study).fix(decisions, out, as_coco=as_coco, overwrite=overwrite)
    if as_json:
        print_json(dict(fixed.counts))
    else:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in fixed.counts.items() if count)
        total = counted(sum(fixed.counts.values()), "correction")
        print_text(f"Wrote {fixed.data} with {total}{f': {kinds}' if kinds else ''}.")
    if fixed.rejected:
        note(f"The study will not show {counted(fixed.rejected, 'rejected suspect')} again.")
    words = [str(fixed.data)]
    for name, value in fixed.options.items():
        if isinstance(value, bool | str):
            words += [f"--{name.replace('_', '-')}", *([value] if isinstance(value, str) else [])]
    note(f"To use the corrected labels, give as DATA: {shlex.join(words)}")
