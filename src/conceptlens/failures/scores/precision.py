"""Average precision, as COCO defines it, and the best threshold on a detector's score.

Detections come surest first. `hits` is 1 for a right one, 0 for a wrong one and −1 for one that is ignored.
"""

import numpy as np

from conceptlens.stats.indexing import members

RECALLS = np.linspace(0, 1, 101)


def average_precision(hits: np.ndarray, objects: float, weights: np.ndarray) -> np.ndarray:
    """For each column: the mean, over 101 recalls, of the best precision at that recall or above."""
    right, wrong = ((weights * (hit == hits.T)).cumsum(1) for hit in (1, 0))
    precision = np.zeros((hits.shape[1], len(hits) + 1))  # the last is for the recalls that are never reached
    precision[:, :-1] = right / np.maximum(right + wrong, np.finfo(float).tiny)
    best_from_here = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    places = np.array([recall.searchsorted(RECALLS) for recall in right / objects])
    return np.take_along_axis(best_from_here, places, 1).mean(1)


def precision_by_class(
    classes: np.ndarray, hits: np.ndarray, objects: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """The AP of each class (rows) for each column of `hits`. NaN for a class without `objects`.

    `classes` holds each detection's, or −1. `weights` says how many times each detection counts.
    """
    known = np.flatnonzero(classes >= 0)
    result = np.full((len(objects), hits.shape[1]), np.nan)
    for number, places in enumerate(members(classes[known], len(objects))):
        if objects[number] > 0:
            rows = known[places]
            times = np.ones(len(rows)) if weights is None else weights[rows]
            result[number] = average_precision(hits[rows], objects[number], times)
    return result


def best_f1_score(scores: np.ndarray, hits: np.ndarray, objects: int) -> float:
    """The score from which on the detections have the best F1 = 2·right / (detections + objects)."""
    scores, right = scores[hits >= 0], hits[hits >= 0]
    if not right.any():
        return float(scores.min()) if len(scores) else 0.0
    levels, level = np.unique(-scores, return_inverse=True)
    f1 = 2 * np.bincount(level, right).cumsum() / (np.bincount(level).cumsum() + objects)
    return float(-levels[f1.argmax()])
