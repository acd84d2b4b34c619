"""The commands that make a study and its report."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Unpack

import typer
from typer import Argument, Option

import conceptlens as cl
from conceptlens.cli.options import Data, Device, Json, Model, Out, Overwrite, Seed, StudyPath, with_options
from conceptlens.cli.output import extent, print_json, print_text, with_ids
from conceptlens.cli.panels import MAIN, PREPARE
from conceptlens.options.fit import FitOptions
from conceptlens.options.report import (
    ReportOptions,
    RunOptions,
)

if TYPE_CHECKING:
    from conceptlens.findings.results import Results

commands = typer.Typer()

SHOWN_FINDINGS = 8


def _show(results: "Results", page: Path, json: bool) -> None:
    findings = results.finding_table()
    if json:
        notes = [*results.warnings, *results.notes]
        print_json({"report": page, "findings": with_ids(findings, results.folder), "notes": notes})
        return
    for number, text in enumerate(findings["text"][:SHOWN_FINDINGS], 1):
        print_text(f"{number}. {text}")
    if len(findings) > SHOWN_FINDINGS:
        print_text(f"… and {len(findings) - SHOWN_FINDINGS} more.")
    print_text(f"\nReport: {page}")


@commands.command(rich_help_panel=MAIN)
@with_options
def run(model: Model, data: Data, out: Out, json: Json = False, **options: Unpack[RunOptions]) -> None:
    """From a model and its labels to a report: fit, then report."""
    study = cl.run(model, data, out, **options)
    _show(study.results(), study.path / "report.html", json)


@commands.command(rich_help_panel=MAIN)
def demo(
    out: Out = Path("demo-study"),
    names: Annotated[bool, Option("--names/--no-names", help="Name what is found in words.")] = True,
    seed: Seed = 0,
    device: Device = None,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """The whole job on generated scenes with planted findings."""
    study = cl.demo(out, names=names, seed=seed, device=device, overwrite=overwrite)
    _show(study.results(), study.path / "report.html", json)


@commands.command(rich_help_panel=PREPARE)
@with_options
def fit(model: Model, data: Data, out: Out, json: Json = False, **options: Unpack[FitOptions]) -> None:
    """Fit the LoCEs. Run again, it resumes, and follows added images and edited labels."""
    folder = cl.fit(model, data, out, **options).folder
    counts = {
        "samples": len(folder.samples),
        "concepts": folder.samples["concept"].nunique(),
        "images": folder.samples["image"].nunique(),
    }
    if json:
        print_json({"study": out, **counts, "layers": folder.layers, "notes": folder.data.skipped})
    else:
        print_text(extent(**counts))
        print_text(f"Layers: {', '.join(folder.layers)}\nNext: conceptlens report {out}")


@commands.command(rich_help_panel=PREPARE)
@with_options
def report(
    study: StudyPath,
    group_by: Annotated[
        str | None, Option(help="For this report: `folder`, or a regular expression.")
    ] = None,
    json: Json = False,
    **options: Unpack[ReportOptions],
) -> None:
    """Analyse a study, name what is found, and write STUDY/report.html."""
    page = cl.open_study(study, group_by=group_by).report(**options)
    _show(page.results, page, json)


@commands.command(rich_help_panel=PREPARE)
def relocate(
    study: StudyPath, images: Annotated[Path, Argument(help="Where the images are now.")], json: Json = False
) -> None:
    """Point a study at its images' new place."""
    root = cl.open_study(study).relocate(images)
    if json:
        print_json({"images": root})
    else:
        print_text(f"The study now finds its images in {root}")
