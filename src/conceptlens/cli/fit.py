"""The commands that make a study and its report."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from conceptlens.cli.data_options import Data, with_data_options
from conceptlens.cli.describe import VocabularyFile
from conceptlens.cli.fit_options import with_fit_options, with_sample_options
from conceptlens.cli.model_options import with_model_options
from conceptlens.cli.options import Device, Json, Model, Out, Seed, StudyPath, option_group
from conceptlens.cli.output import print_json, print_text

if TYPE_CHECKING:
    from conceptlens.api.study import Study

commands = typer.Typer()

Names = Annotated[bool, Option("--names/--no-names", help="Name sub-concepts and confusions in words.")]
SHOWN_FINDINGS = 8


def _report_options(
    names: Names = True,
    predictions: Annotated[
        str | None,
        Option(metavar="FILE", help="A COCO results file, or `model` for the detector's own output."),
    ] = None,
    min_score: Annotated[
        float | None, Option(help="Predictions below this do not count. Default: the score with the best F1.")
    ] = None,
    encoder: Annotated[
        str | None, Option(help="A SigLIP or CLIP model for the names. Default: SigLIP.")
    ] = None,
    vocabulary: VocabularyFile = None,
    crops: Annotated[
        int | None, Option(min=1, help="The most crops to encode for names. Default: by the study's size.")
    ] = None,
) -> dict[str, Any]:
    return locals()


with_report_options = option_group("report_options", _report_options)


def _show(study: "Study", json: bool) -> None:
    findings, page = study.findings(), study.path / "report.html"
    if json:
        print_json({"report": page, "findings": findings, "notes": study.results.notes})
        return
    for number, text in enumerate(findings["text"][:SHOWN_FINDINGS], 1):
        print_text(f"{number}. {text}")
    if len(findings) > SHOWN_FINDINGS:
        print_text(f"… and {len(findings) - SHOWN_FINDINGS} more.")
    print_text(f"\nReport: {page}")


@commands.command()
@with_model_options
@with_data_options
@with_fit_options
@with_report_options
@with_sample_options
def run(
    model: Model,
    data: Data,
    out: Out,
    sample_options: dict[str, Any],
    fit_options: dict[str, Any],
    data_options: dict[str, Any],
    model_options: dict[str, Any],
    report_options: dict[str, Any],
    json: Json = False,
) -> None:
    """The main job: fit, then report."""
    from conceptlens.api.fit import run

    options = sample_options | fit_options | data_options | model_options
    _show(run(model, data, out, **report_options, **options), json)


@commands.command()
def demo(
    out: Out = Path("demo-study"),
    names: Names = True,
    seed: Seed = 0,
    device: Device = None,
    json: Json = False,
) -> None:
    """The whole job on generated scenes with planted findings."""
    from conceptlens.api.fit import demo

    _show(demo(out, names=names, seed=seed, device=device), json)


@commands.command()
@with_model_options
@with_data_options
@with_fit_options
@with_sample_options
def fit(
    model: Model,
    data: Data,
    out: Out,
    sample_options: dict[str, Any],
    fit_options: dict[str, Any],
    data_options: dict[str, Any],
    model_options: dict[str, Any],
    json: Json = False,
) -> None:
    """Fit the LoCEs. Run again, it resumes, and follows added images and edited labels."""
    from conceptlens.api.fit import fit

    folder = fit(model, data, out, **sample_options, **fit_options, **data_options, **model_options).folder
    counts = {
        "samples": len(folder.samples),
        "concepts": folder.samples["concept"].nunique(),
        "images": folder.samples["image"].nunique(),
    }
    if json:
        print_json({"study": out, **counts, "layers": folder.layers, "notes": folder.data.skipped})
    else:
        print_text("{samples} samples of {concepts} concepts in {images} images".format(**counts))
        print_text(f"Layers: {', '.join(folder.layers)}\nNext: conceptlens report {out}")


@commands.command()
@with_report_options
def report(
    study: StudyPath,
    report_options: dict[str, Any],
    device: Device = None,
    json: Json = False,
) -> None:
    """Analyse a study, name what is found, and write STUDY/report.html."""
    from conceptlens.api.study import Study

    opened = Study(study)
    opened.report(device=device, **report_options)
    _show(opened, json)


@commands.command()
def relocate(
    study: StudyPath, images: Annotated[Path, Argument(help="Where the images are now.")], json: Json = False
) -> None:
    """Point a study at its images' new place."""
    from conceptlens.api.study import Study

    root = Study(study).relocate(images)
    if json:
        print_json({"images": root})
    else:
        print_text(f"The study now finds its images in {root}")
