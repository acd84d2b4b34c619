"""Writes a study's report: the templates give the text, and the scripts add charts and pictures."""

from importlib.resources import files
from pathlib import Path

from markupsafe import Markup

from conceptlens.analysis.nuisance import CAUSES
from conceptlens.data.dataset import Tally
from conceptlens.findings.kinds import kinds
from conceptlens.findings.results import Results
from conceptlens.loce.settings import FitSettings
from conceptlens.outputs import Output
from conceptlens.progress import note
from conceptlens.report import selection as choice
from conceptlens.report.page import STATIC, data_uri, write_page
from conceptlens.report.payload import payload
from conceptlens.report.pictures import Pictures, make_pictures
from conceptlens.report.privacy import file_name
from conceptlens.report.prose import Prose
from conceptlens.report.review import make_review
from conceptlens.report.selection import ShownSamples
from conceptlens.report.views import VIEWS
from conceptlens.store.folder import StudyFolder

SMALL_STUDY = 2000  # samples
REVIEW_SHARE = 0.6  # of the bytes for pictures, at most


def write_report(results: Results, output: Output) -> Path:
    """Writes one HTML file that works offline, and returns its path."""
    folder, evidence = results.folder, ShownSamples(results)
    budget = picture_budget(folder)
    review = make_review(results, evidence.typical, round(REVIEW_SHARE * budget))
    pictures = make_pictures(folder, results, evidence.by_need(), budget - review.size)
    known = [folder.path, folder.root.resolve(), Path(folder.data.source or "")]
    return write_page(
        "study.html",
        output,
        views=[view for view in VIEWS if view.shown(results)],
        kinds=kinds(),
        causes=CAUSES,
        settings=FitSettings.stored(folder.manifest.settings).notable(),
        folder=folder,
        results=results,
        evidence=evidence,
        choice=choice,
        concept_numbers={concept: number for number, concept in enumerate(results.concepts)},
        layer_numbers={layer: number for number, layer in enumerate(results.layers)},
        prose=Prose(results.concepts, known),
        file_name=file_name,
        warnings=_warnings(results, pictures),
        notes=list(
            dict.fromkeys([*_sampling(folder, evidence, pictures), *results.notes, *folder.data.notes])
        ),
        data=payload(folder, evidence, pictures, review),
        review=review,
        modules=_modules(),
        plotly=Markup((files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8")),
    )


def picture_budget(folder: StudyFolder) -> int:
    """The bytes that keep a small study's report under 25 MB, and a large one's under 50 MB."""
    limit, per_layer = (25, 0.8) if len(folder.samples) <= SMALL_STUDY else (50, 3)
    left = limit - 9 - per_layer * len(folder.layers)  # Plotly and the projections take 9 MB
    return round(1e6 * min(max(left, 6), 24))


def _warnings(results: Results, pictures: Pictures) -> list[str]:
    names = {f"image {state}": list(map(file_name, names)) for state, names in pictures.unavailable.items()}
    warnings = [
        f"{line}. Their masks are shown without a photograph. Run `conceptlens fit` again with the images' "
        "present place, then `conceptlens report`."
        for line in Tally(names).lines()
    ]
    warnings += results.warnings
    for warning in warnings:
        note(warning)
    return warnings


def _sampling(folder: StudyFolder, evidence: ShownSamples, pictures: Pictures) -> list[str]:
    total, notes = len(folder.samples), []
    if not evidence.whole:
        notes.append(
            f"The map shows a seeded sample of {len(evidence.on_map):,} of the {total:,} samples, and a "
            f"group's gallery its first {choice.LISTED}. `conceptlens export` lists them all."
        )
    if len(pictures.samples) < total:
        notes.append(
            f"To stay small enough to mail, this file has pictures of {len(pictures.samples):,} of the "
            f"{total:,} samples, those that the findings point at first."
        )
    return notes


def _modules() -> dict[str, dict[str, str]]:
    """An import map, which lets the scripts import each other by name inside one file."""
    scripts = sorted((STATIC / "study").glob("*.js"))
    return {"imports": {each.name: data_uri(each.read_bytes(), "text/javascript") for each in scripts}}
