"""An evaluation's scores again, with each image counted a given number of times.

Weights of 0 and 1 give the scores on a split, and the counts of a resample give a bootstrap's.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from conceptlens.failures.evaluation import Evaluation
from conceptlens.failures.scores.pixels import class_ious
from conceptlens.failures.scores.precision import precision_by_class

# A weight for each line of `evaluation.images` → the score, and a value for each line of
# `evaluation.concepts`, which is NaN for a concept that these images lack.
Scorer = Callable[[np.ndarray], tuple[float, np.ndarray]]


def scorer(evaluation: Evaluation) -> Scorer:
    images, concepts = pd.Index(evaluation.images["image"]), pd.Index(evaluation.concepts["concept"])
    make = {"classification": _accuracy, "segmentation": _mean_iou, "detection": _mean_ap}[evaluation.task]
    return make(evaluation, images, concepts)


def _codes(table: pd.DataFrame, images: pd.Index, concepts: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    return images.get_indexer(table["image"]), concepts.get_indexer(table["concept"])


def _with_mean(values: np.ndarray) -> tuple[float, np.ndarray]:
    return float("nan" if np.isnan(values).all() else np.nanmean(values)), values


def _accuracy(evaluation: Evaluation, images: pd.Index, concepts: pd.Index) -> Scorer:
    image, concept = _codes(evaluation.objects, images, concepts)
    found = ~evaluation.objects["missed"].to_numpy()

    def score(weights: np.ndarray) -> tuple[float, np.ndarray]:
        right = np.bincount(concept, weights[image] * found, len(concepts))
        total = np.bincount(concept, weights[image], len(concepts))
        with np.errstate(invalid="ignore"):
            return float(right.sum() / total.sum()), right / total

    return score


def _mean_iou(evaluation: Evaluation, images: pd.Index, concepts: pd.Index) -> Scorer:
    cells, other = evaluation.pixels, len(concepts)  # the classes without a score share one number
    image, counts = images.get_indexer(cells["image"]), cells["count"].to_numpy()
    labelled, predicted = (
        concepts.get_indexer(cells[name]) % (other + 1) for name in ("concept", "predicted")
    )
    return lambda weights: _with_mean(
        class_ious(labelled, predicted, counts * weights[image], other + 1)[:-1]
    )


def _mean_ap(evaluation: Evaluation, images: pd.Index, concepts: pd.Index) -> Scorer:
    object_image, object_concept = _codes(evaluation.objects, images, concepts)
    image, concept = _codes(evaluation.detections, images, concepts)
    unweighted = evaluation.concepts["value"].to_numpy(float)

    def score(weights: np.ndarray) -> tuple[float, np.ndarray]:
        objects = np.bincount(object_concept, weights[object_image], len(concepts))
        # Leaving a few images out changes only the concepts in them.
        touched = np.concatenate([concept[weights[image] != 1], object_concept[weights[object_image] != 1]])
        changed = np.isin(np.arange(len(concepts)), touched)
        values = precision_by_class(concept, evaluation.hits, objects * changed, weights[image]).mean(1)
        return _with_mean(np.where(changed, values, unweighted))

    return score
