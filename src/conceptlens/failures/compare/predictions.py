"""Compares two studies' predictions on the images that both have, against B's labels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from conceptlens.analysis.space import Spaces
from conceptlens.failures.compare.paired import Subset, compare_evaluations
from conceptlens.failures.evaluation import BOX, Evaluation
from conceptlens.failures.predicted import Predicted, PredictedClasses, PredictedMasks
from conceptlens.failures.scores import evaluate
from conceptlens.failures.slices.population import outside_training
from conceptlens.failures.study import Judged, NoPredictions, judge
from conceptlens.failures.summary import clearest_first
from conceptlens.failures.truth import Truth
from conceptlens.failures.weak_spots import find_weak_spots
from conceptlens.store.predictions import read_choice
from conceptlens.wording import counted, listing

OBJECT = ["image", "concept", "annotation_id"]


class Incomparable(Exception):
    """The predictions cannot be compared. Its text says why."""


@dataclass(frozen=True)
class PredictionChanges:
    table: pd.DataFrame  # as `compare_evaluations` gives it
    flipped: pd.DataFrame  # the objects that only one model gets right
    notes: list[str]


def compare_predictions(a: Spaces, b: Spaces, models: tuple[Any, Any], tolerance: float) -> PredictionChanges:
    old, new = _both_judged(a, b, models)
    truth = _shared_truth(old, new, b)
    # A class that only one model has is one that the other never finds.
    shared: dict[str, Any] = {
        "images": frozenset(truth.images["image"]),
        "concepts": old.predicted.concepts | new.predicted.concepts,
    }
    given = [read_choice(each.folder.path).min_score for each in (a, b)]
    before, after = evaluate_both(
        truth, _limited(old.predicted, shared), _limited(new.predicted, shared), *given
    )
    table = compare_evaluations(
        before, after, list(_subsets({"A": (a, old), "B": (b, new)}, after)), tolerance, b.seed
    )
    notes = list(_notes(old, new, before, after, matched=given[1] is None))
    return PredictionChanges(table, _flipped(before, after, table, b), notes)


def evaluate_both(
    truth: Truth,
    a: Predicted,
    b: Predicted,
    min_score_a: float | None = None,
    min_score_b: float | None = None,
) -> tuple[Evaluation, Evaluation]:
    """Unless it is given, B's threshold is the one at which it makes as many false detections as A.

    At each detector's own best F1, one of two equally good ones could trade recall for precision.
    """
    before, after = evaluate(truth, a, min_score_a), evaluate(truth, b, min_score_b)
    if min_score_b is None and len(after.detections):
        by_score = after.detections["error"].notna().groupby(after.detections["score"]).sum()
        false_from = by_score.iloc[::-1].cumsum().iloc[::-1]
        after = evaluate(truth, b, float((false_from - len(before.false_detections)).abs().idxmin()))
    return before, after


def _both_judged(a: Spaces, b: Spaces, models: tuple[Any, Any]) -> tuple[Judged, Judged]:
    judged, lacking = [], []
    for letter, spaces, model in zip("AB", (a, b), models, strict=True):
        try:
            judged.append(judge(spaces.folder, None, model, spaces.settings.group_by))
        except NoPredictions:
            lacking.append(letter)
    if lacking:
        who = "Neither study has" if len(lacking) == 2 else f"{lacking[0]} has no"
        raise Incomparable(f"{who} predictions for these labels.")
    old, new = judged
    if old.evaluation.task != new.evaluation.task:
        raise Incomparable(
            f"A's predictions are for {old.evaluation.task}, and B's for {new.evaluation.task}."
        )
    return old, new


def _shared_truth(old: Judged, new: Judged, b: Spaces) -> Truth:
    images = new.truth.images
    digests = {line.image: line.file.digest for line in old.truth.images.itertuples()}
    same = [digests.get(line.image) == line.file.digest for line in images.itertuples()]
    images = images[images["image"].isin(old.predicted.images & new.predicted.images) & np.array(same)]
    images = images[outside_training(images)]
    if not new.evaluation.objects["image"].isin(images["image"]).any():
        raise Incomparable("No labelled image has predictions in both studies, under one name.")
    truth = new.truth.within(frozenset(images["image"]))
    groups = b.image_groups.group[b.folder.image_numbers(truth.images["image"])]
    return replace(truth, images=truth.images.assign(group=groups))


def _limited(predicted: Predicted, shared: dict[str, Any]) -> Predicted:
    if isinstance(predicted, PredictedMasks):
        return replace(predicted, **shared)
    kept = predicted.table["image"].isin(shared["images"]).to_numpy()
    if isinstance(predicted, PredictedClasses):
        predicted = replace(predicted, probabilities=None)  # they are aligned with the whole table
    return replace(predicted, table=predicted.table[kept].reset_index(drop=True), **shared)


def _subsets(studies: dict[str, tuple[Spaces, Judged]], after: Evaluation) -> Iterator[Subset]:
    """Both models' weak spots, each on the groups that did not find it."""
    objects, titles = pd.MultiIndex.from_frame(after.objects[OBJECT]), set()
    for letter, (spaces, judged) in studies.items():
        for spot in find_weak_spots(spaces.folder, judged, spaces.seed).spots:
            if spot.failure != "false detections" and spot.title not in titles:
                titles.add(spot.title)
                members = pd.MultiIndex.from_frame(spot.members.loc[spot.members["held_out"], OBJECT])
                ruled_out = None if spot.trait else {"A": "better", "B": "worse"}[letter]
                yield Subset(spot.description, np.flatnonzero(objects.isin(members)), ruled_out)


def _flipped(before: Evaluation, after: Evaluation, table: pd.DataFrame, b: Spaces) -> pd.DataFrame:
    """The lost ones first, and among them those of concepts with a verdict."""
    objects = after.objects.assign(change=np.where(after.objects["missed"], "lost", "gained"))
    for letter, side in (("a", before), ("b", after)):
        objects[[f"outcome_{letter}", f"taken_for_{letter}"]] = side.objects[["outcome", "taken_for"]]
    objects = clearest_first(objects[before.objects["missed"] != after.objects["missed"]])
    judged = objects["concept"].isin(table.dropna(subset="verdict")["concept"])
    objects = objects.iloc[np.lexsort((~judged, objects["change"] == "gained"))]
    columns = ["change", *OBJECT, *BOX, "outcome_a", "taken_for_a", "outcome_b", "taken_for_b"]
    return objects[columns].assign(row=b.folder.rows(objects["key"])).reset_index(drop=True)


def _notes(old: Judged, new: Judged, before: Evaluation, after: Evaluation, matched: bool) -> Iterator[str]:
    for letter, own, other in (("A", old, new), ("B", new, old)):
        if left_out := len(own.evaluation.images) - len(after.images):
            yield (
                f"Of {letter}'s predictions, those for {counted(left_out, 'image')} are left out: only "
                "images that both models saw count, and training images only if there are no others."
            )
        if lacking := sorted((other.predicted.concepts - own.predicted.concepts) & new.truth.labelled):
            yield f"{letter} has no class for {listing(lacking)}, so it counts as missing them."
    if after.min_score is not None and before.min_score is not None:
        reason = ", where it makes about as many false detections" if matched else ""
        yield (
            f"Recall counts A's detections from a score of {before.min_score:.3g}, "
            f"and B's from {after.min_score:.3g}{reason}."
        )
