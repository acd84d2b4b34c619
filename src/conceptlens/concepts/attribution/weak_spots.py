"""Explains the errors that a report shows of each weak spot, and keeps that in the study for its drawer."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import adaptive_avg_pool2d

from conceptlens.analysis.space import Spaces
from conceptlens.concepts.attribution.prediction import ExplainedPrediction, explained
from conceptlens.concepts.attribution.request import with_words
from conceptlens.concepts.attribution.study_concepts import study_concepts
from conceptlens.concepts.study_model import StudyModel, open_study_model
from conceptlens.concepts.vectors import ConceptVectors
from conceptlens.data import masks
from conceptlens.errors import ConceptLensError
from conceptlens.failures.evaluation import BOX, PREDICTED_BOX
from conceptlens.failures.study import judge
from conceptlens.failures.weak_spots import WeakSpot, find_weak_spots
from conceptlens.models.targets import Target
from conceptlens.naming.description import Description
from conceptlens.options.attribution import StudyConceptOptions
from conceptlens.options.declare import pick
from conceptlens.options.model import ReopenOptions
from conceptlens.progress import note, track
from conceptlens.store import explanations as store
from conceptlens.wording import counted

SPOTS, ERRORS_EACH = 12, 12  # as many as a report pictures
REASONS = 4
MAP_SIDE = 24
COLUMNS = ["slice", "title", "errors", "concept", "name", "behind", "attribution"]


def explain_weak_spots(spaces: Spaces, options: StudyConceptOptions) -> pd.DataFrame:
    """A line for each weak spot and each concept that pushes its errors the wrong way, with `COLUMNS`."""
    folder = spaces.folder
    judged = judge(folder, {"device": options.get("device")}, options.get("model"), spaces.settings.group_by)
    spots = find_weak_spots(folder, judged, spaces.seed).spots[:SPOTS]
    rows = {spot: _error_rows(spot) for spot in spots}
    objects = judged.evaluation.objects
    errors = objects[objects["missed"] & objects["row"].isin([row for each in rows.values() for row in each])]
    if errors.empty:
        raise ConceptLensError("The study has no weak spot with labelled objects. Give an image to explain.")
    errors = errors.drop_duplicates("row")
    with open_study_model(folder, pick(options, ReopenOptions)) as model:
        concepts = study_concepts(model, options.get("layer"), spaces.ranked, spaces.seed)
        found: dict[int, ExplainedPrediction] = {}
        for _, own in track(list(errors.groupby("image")), "Explaining errors"):
            found |= _explain_image(model, concepts.vectors, own)
    if left := len(errors) - len(found):
        note(f"{counted(left, 'error')} cannot be explained: the model has no output for that class there.")
    descriptions = concepts.described((r.concept for each in found.values() for r in each.reasons), options)
    found = {row: with_words(each, descriptions) for row, each in found.items()}
    store.write_errors(folder.path, _record(concepts.vectors.layer, errors, found, descriptions))
    lines = [line for spot in spots for line in _common_reasons(spot, errors, rows[spot], found)]
    return pd.DataFrame(lines, columns=COLUMNS)


def _error_rows(spot: WeakSpot) -> list[int]:
    rows = spot.errors["row"].drop_duplicates()
    return rows[rows >= 0].head(ERRORS_EACH).tolist()


def _explain_image(
    model: StudyModel, vectors: ConceptVectors, errors: pd.DataFrame
) -> dict[int, ExplainedPrediction]:
    targets = {line["row"]: target for _, line in errors.iterrows() if (target := _target(model, line))}
    if not targets:
        return {}
    file = model.folder.image_file(model.folder.samples.iloc[errors["row"].iat[0]])
    file.check()
    chosen = list(targets.values())
    gradients = model.network.gradients(model.loader.pixels(file)[None], vectors.layer, [chosen])
    found = explained(file, gradients, chosen, vectors, model.class_names, REASONS)
    return {row: each for row, each in zip(targets, found, strict=True) if each}


def _target(model: StudyModel, error: Any) -> Target | None:
    """The wrong class against the right one. Where no other class was given, the right one's own score."""
    labels = {name: label for label, name in model.class_names.items()}
    right, wrong = labels.get(error["concept"]), labels.get(error["taken_for"])
    if right is None:
        return None
    target = Target(right, against="rest") if wrong is None else Target(wrong, against=right)
    if model.network.task == "segmentation":
        return replace(target, mask=masks.decode(model.folder.mask(error["row"])))
    if model.network.task == "detection":
        box = error[PREDICTED_BOX if error[PREDICTED_BOX].notna().all() else BOX].to_numpy(float)
        height, width = model.folder.mask(error["row"])["size"]
        return Target(target.label, tuple((box / ([width, height] * 2)).tolist()))
    return target


def _common_reasons(
    spot: WeakSpot, errors: pd.DataFrame, rows: list[int], found: Mapping[int, ExplainedPrediction]
) -> list[tuple[Any, ...]]:
    """The concepts that speak for the wrong class, or against the right one, in most of the errors."""
    right = dict(zip(errors["row"], errors["concept"], strict=True))
    rows = [row for row in rows if row in found]
    pushes = pd.DataFrame(
        [
            (each.concept, each.name, each.attribution * (-1 if found[row].target == right[row] else 1))
            for row in rows
            for each in found[row].reasons
        ],
        columns=["concept", "name", "push"],
    )
    totals = pushes[pushes["push"] > 0].groupby(["concept", "name"])["push"].agg(["size", "sum"])
    return [
        (spot.id, spot.title, len(rows), concept, name, size, total / size)
        for (concept, name), size, total in totals.sort_values("sum", ascending=False).head(3).itertuples()
    ]


def _record(
    layer: str,
    errors: pd.DataFrame,
    found: Mapping[int, ExplainedPrediction],
    descriptions: Mapping[int, Description],
) -> store.ExplainedErrors:
    return store.ExplainedErrors(
        layer=layer,
        concepts={
            str(concept): {
                "name": each.common,
                "crops": [[crop.image.digest, *crop.box] for crop in each.crops[:3]],
            }
            for concept, each in descriptions.items()
        },
        errors={
            store.error_key(line.key, line.taken_for): {
                "question": found[line.row].question,
                "target": found[line.row].target,
                "reasons": [
                    {
                        "concept": each.concept,
                        "attribution": round(each.attribution, 3),
                        "map": _coarse(each.map * each.attribution),
                    }
                    for each in found[line.row].reasons
                ],
            }
            for line in errors.itertuples()
            if line.row in found
        },
    )


def _coarse(values: np.ndarray) -> list[list[int]]:
    """The map's positive part, at most `MAP_SIDE` cells a side, from 0 to 99."""
    size = min(len(values), MAP_SIDE), min(values.shape[1], MAP_SIDE)
    small = adaptive_avg_pool2d(torch.from_numpy(values)[None].clamp_min(0), size)[0]
    return (99 * small / small.max()).round().int().tolist()
