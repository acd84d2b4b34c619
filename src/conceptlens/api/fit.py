"""From a model and labelled images to a study."""

from pathlib import Path
from typing import Any, Unpack

from conceptlens.analysis.study_groups import descriptor_collector
from conceptlens.api.public import public
from conceptlens.api.reporting import REPORT
from conceptlens.api.study import Study
from conceptlens.audit.cells import cell_collector
from conceptlens.failures.own.fit_pass import FitPredictions
from conceptlens.findings.results import check_options
from conceptlens.loce.fitting import request
from conceptlens.loce.fitting.demo import fit_demo
from conceptlens.naming.checkpoint import find_checkpoint
from conceptlens.options.declare import pick
from conceptlens.options.fit import FitOptions
from conceptlens.options.report import ReportOptions, RunOptions
from conceptlens.outputs import PAGE, Output
from conceptlens.store import writer

# What other features take from the fit's pass over the images.
COLLECTORS = (
    cell_collector,
    descriptor_collector,
)


@public
def fit(model: Any, data: Any, out: Path | str, **options: Unpack[FitOptions]) -> Study:
    """Fits a LoCE for every sample and layer into the folder `out`.

    Called again, it resumes, and follows added images and edited labels.

    Args:
        model: An `nn.Module`, or a string such as `timm:resnet50.a1_in1k`.
        data: A label file, a data set's folder, or an iterable of images with masks.
        options: The flags of `conceptlens fit`. `layers` are names from `named_modules()`, or the modules.
    """
    predictions = FitPredictions(options)
    request.fit(model, data, Path(out), options, (*COLLECTORS, predictions.offer), predictions.feeding)
    return Study(out, model=model)


@public
def run(model: Any, data: Any, out: Path | str, **options: Unpack[RunOptions]) -> Study:
    """The main job: `fit`, then `Study.report`, which writes `report.html` into `out`."""
    report_options = pick(options, ReportOptions)
    _check_before_fitting(Path(out), report_options)
    return _reported(fit(model, data, out, **pick(options, FitOptions)), report_options)


@public
def demo(
    out: Path | str, *, names: bool = True, seed: int = 0, device: str | None = None, overwrite: bool = False
) -> Study:
    """The main job on generated scenes, which go into `out/scenes`, with findings planted in them."""
    report_options: ReportOptions = {"names": names, "device": device, "overwrite": overwrite}
    _check_before_fitting(Path(out), report_options)
    fit_demo(Path(out), seed, device, overwrite, COLLECTORS)
    return _reported(Study(out), report_options)


def _check_before_fitting(study: Path, options: ReportOptions) -> None:
    check_options(options)
    if writer.existing(study):
        Output(study / REPORT, PAGE, options.get("overwrite"))
    if options.get("names") is not False and isinstance(encoder := options.get("encoder"), str | Path):
        find_checkpoint(str(encoder))


def _reported(study: Study, options: ReportOptions) -> Study:
    study._default_results = study.report(**options).results
    return study
