"""Judges predictions against labels: one module for each task, and their maths on plain arrays."""

from dataclasses import replace

import numpy as np

from conceptlens.errors import ConceptLensError
from conceptlens.failures.evaluation import Evaluation, SplitScore
from conceptlens.failures.predicted import Predicted, PredictedBoxes, PredictedClasses
from conceptlens.failures.scores.classification import judge_classes
from conceptlens.failures.scores.detection import judge_boxes
from conceptlens.failures.scores.segmentation import judge_masks
from conceptlens.failures.scores.weighted import scorer
from conceptlens.failures.truth import Truth
from conceptlens.wording import listing


def evaluate(truth: Truth, predicted: Predicted, min_score: float | None = None) -> Evaluation:
    """`min_score` is for detections. Without it, they count from the score that gives the best F1."""
    if min_score is not None and not np.isfinite(min_score):
        raise ConceptLensError(f"--min-score must be a finite number, not {min_score}.")
    # A split without any label, such as a benchmark's test images, would make every prediction false.
    splits = truth.images["split"]
    bare = splits.notna() & ~splits.isin(splits[truth.images["image"].isin(truth.regions["image"])])
    seen = truth.within(predicted.images - frozenset(truth.images.loc[bare, "image"]))
    single = seen.regions[~seen.regions["crowd"] & ~seen.regions["difficult"]]
    if not single["concept"].isin(predicted.concepts).any():
        raise ConceptLensError(
            f"The images that {predicted.source} has predictions for hold no labelled object of its classes, "
            "apart from crowd regions and difficult objects. Use labels and predictions of the same images."
        )
    if isinstance(predicted, PredictedBoxes):
        evaluation = judge_boxes(seen, predicted, min_score)
    elif isinstance(predicted, PredictedClasses):
        evaluation = judge_classes(seen, predicted)
    else:
        evaluation = judge_masks(seen, predicted, truth.concepts)
    notes = [*predicted.notes, *evaluation.notes]
    if unlabelled := sorted(set(splits[bare & truth.images["image"].isin(predicted.images)])):
        notes.append(f"Not judged, as they have no labels: the images of {listing(unlabelled)}.")
    if lacking := sorted(seen.labelled - predicted.concepts):
        notes.append(f"Not judged, as the model has no class for them: {listing(lacking, 8)}.")
    return replace(evaluation, splits=_by_split(evaluation), notes=tuple(notes))


def _by_split(evaluation: Evaluation) -> tuple[SplitScore, ...]:
    objects = evaluation.objects["split"].value_counts().sort_index()
    if len(objects) < 2:
        return ()
    score, splits = scorer(evaluation), []
    for split, count in objects.items():
        inside = (evaluation.images["split"] == split).to_numpy(bool)
        splits.append(SplitScore(split, int(inside.sum()), count, score(inside.astype(float))[0]))
    return tuple(splits)
