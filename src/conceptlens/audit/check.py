"""Checks a study's labels with all the evidence that the study has."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from conceptlens.analysis.scores import has_structure
from conceptlens.analysis.space import Spaces
from conceptlens.audit import boxes as geometry
from conceptlens.audit import cells, contradictions
from conceptlens.audit.labels import FEWEST, LISTED, StudyLabels
from conceptlens.audit.rejected import without_rejected
from conceptlens.audit.result import Suspect, Suspects, ranked
from conceptlens.audit.second_opinion import CROPS, candidates, with_second_opinion
from conceptlens.errors import ConceptLensError
from conceptlens.failures.predicted import Predicted, PredictedBoxes, PredictedClasses
from conceptlens.failures.study import predictions_of
from conceptlens.files import digest
from conceptlens.naming.encoder import as_encoder
from conceptlens.naming.names import check_naming
from conceptlens.options.report import ResultOptions
from conceptlens.stats.significance import ENOUGH
from conceptlens.store.folder import Arrays, StudyFolder
from conceptlens.store.image_arrays import ImageArrays

VERSION = 5  # goes up whenever the same study would give other suspects
LABELS_ONLY = "so only labels that contradict each other are listed as suspects."
NO_CELLS = (
    "This study keeps no cells of its images, so it is checked for wrong classes, but not for absent, "
    "misplaced or spurious labels. Running its `fit` command again adds the cells, except under the recipes "
    "`paper` and `released`."
)


def check_study(
    spaces: Spaces, options: ResultOptions, model: Any = None, layer: str | None = None
) -> Suspects:
    """With the predictions that the options name, or else the study's own."""
    check_naming(options)
    return check_labels(spaces, predictions_of(spaces.folder, options, model), options, layer)


def suspect_rows(folder: StudyFolder, suspects: Sequence[Suspect], place: int = 0) -> list[int]:
    """The sample of each suspect's first annotation, or of that at another place. −1 where it has none."""
    regions = folder.regions[folder.regions["image"].isin({each.image for each in suspects})]
    rows = {(line.image, line.annotation_id): line.row for line in regions.itertuples()}
    return [rows[each.image, each.annotation_ids[place]] if each.annotation_ids else -1 for each in suspects]


def check_labels(
    spaces: Spaces,
    predicted: Predicted | None = None,
    options: ResultOptions | None = None,
    layer: str | None = None,
) -> Suspects:
    """The naming encoder is asked only with `names` among the options.

    `layer` is the one whose LoCEs are judged where the study has no cells. By default it is the best.
    """
    labels, options = StudyLabels(spaces), options or {}
    found = without_rejected(spaces.folder, _cached(labels, predicted, spaces[layer].layer))
    if not options.get("names") or not candidates(found):
        return found
    try:
        encoder = as_encoder(options.get("encoder"), options.get("device"))
        return with_second_opinion(labels, found, encoder, options.get("crops") or CROPS)
    except ConceptLensError as error:
        return replace(found, notes=(*found.notes, f"Suspect labels have no second opinion. {error}"))


def _cached(labels: StudyLabels, predicted: Predicted | None, layer: str) -> Suspects:
    folder, spaces = labels.folder, labels.spaces
    kept = ImageArrays(folder.path, cells.NAME)
    complete = all(folder.image_file(line) in kept for line in folder.images.itertuples())

    def compute() -> Arrays:
        found = _check(labels, kept if complete else None, predicted, layer)
        text = json.dumps([[asdict(each) for each in found.items], found.notes])
        return {"json": np.frombuffer(text.encode(), np.uint8)}

    tables = [getattr(predicted, name, None) for name in ("table", "probabilities")]
    inputs = [pd.util.hash_pandas_object(each).to_numpy().tobytes() for each in tables if each is not None]
    groups = spaces.image_groups.group.tobytes()
    key = VERSION, layer, spaces.settings, complete, digest(groups, *inputs), labels.families.tolist()
    lines, notes = json.loads(folder.cached("suspects", key, compute)["json"].tobytes())
    return Suspects(tuple(Suspect(**_with_tuples(line)) for line in lines), notes=tuple(notes))


def _with_tuples(line: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in line.items()}


def _check(
    labels: StudyLabels, kept: ImageArrays | None, predicted: Predicted | None, layer: str
) -> Suspects:
    notes, by_layers = [], []
    if len(labels.labelled_groups) < ENOUGH:
        notes.append(f"Fewer than {ENOUGH} independent images have labels, {LABELS_ONLY}")
    elif not has_structure(labels.spaces[layer]):
        notes.append(f"Layer `{layer}` does not tell the concepts apart, {LABELS_ONLY}")
    else:
        by_layers = list(_by_layers(labels, kept, predicted, layer))
        if kept is None and labels.folder.data.kind != "classes":
            notes.append(NO_CELLS)
    doubts = {
        (each.image, id): each.score
        for each in by_layers
        if each.kind == "class"
        for id in each.annotation_ids
    }
    plain = [*contradictions.twice(labels, doubts), *contradictions.disagreeing_copies(labels, doubts)]
    if labels.folder.data.kind == "objects":
        plain += [*contradictions.boxes_off_masks(labels), *contradictions.specks(labels)]
    unique = {each.id: each for each in [*_not_covered(by_layers, plain), *plain]}
    listed = (each for at, each in enumerate(ranked(unique.values())) if at < FEWEST or each.score >= LISTED)
    return Suspects(tuple(listed), notes=tuple(notes))


def _by_layers(
    labels: StudyLabels, kept: ImageArrays | None, predicted: Predicted | None, layer: str
) -> Iterator[Suspect]:
    # These load scikit-learn, which a cached result does not need.
    from conceptlens.audit.objects import check_objects
    from conceptlens.audit.regions import check_regions
    from conceptlens.audit.vectors import check_samples

    if kept is None:
        classes = predicted if isinstance(predicted, PredictedClasses) else None
        return check_samples(labels, labels.spaces[layer], classes)
    files = [labels.folder.image_file(line) for line in labels.images.itertuples()]

    def cells_of(image: int) -> cells.Cells:
        return cells.restored(kept.get(files[image]) or {})

    if labels.folder.data.kind == "semantic":
        return check_regions(labels, cells_of)
    return check_objects(labels, cells_of, predicted if isinstance(predicted, PredictedBoxes) else None)


def _not_covered(suspects: Iterable[Suspect], plain: Iterable[Suspect]) -> Iterator[Suspect]:
    """Leaves out what a contradiction in the labels already says, so that no object is listed twice."""
    by_image: dict[str, list[Suspect]] = {}
    for each in plain:
        by_image.setdefault(each.image, []).append(each)
    for each in suspects:
        others = by_image.get(each.image, [])
        if each.action == "add":
            added = np.reshape([other.box for other in others if other.action == "add"], (-1, 4))
            covered = geometry.iou(np.array([each.box]), added).max(initial=0) >= 0.5
        else:
            covered = each.cause == "object" and any(
                set(each.annotation_ids) & set(other.annotation_ids) for other in others
            )
        if not covered:
            yield each
