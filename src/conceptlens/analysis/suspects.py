"""Labels that are probably wrong: vectors that fit another concept better than their own."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from conceptlens.analysis.distances import unit
from conceptlens.analysis.grouping import centroids, members
from conceptlens.analysis.outliers import spread

ENOUGH = 8  # samples of both concepts, before a label is called wrong
APART = 3.0  # standard deviations between the two concepts, likewise
FALSE_ALARMS = 0.05  # expected in a study whose labels are all right


@dataclass(frozen=True)
class Suspects:
    scores: np.ndarray  # n: mean cosine to the suggested concept less that to its own; NaN if undefined
    suggested: np.ndarray  # n: the other concept that fits best
    likely: np.ndarray  # n, bool: wrong beyond doubt


def suspects(vectors: np.ndarray, labels: np.ndarray, neighbours: np.ndarray | None = None) -> Suspects:
    """With `neighbours`, a label that its nearest neighbours share is never called `likely` wrong."""
    if len(np.unique(labels)) < 2:
        return Suspects(np.full(len(labels), np.nan), labels, np.zeros(len(labels), bool))
    fit = _mean_cosines(unit(vectors), labels)
    lines = np.arange(len(labels))
    own = fit[lines, labels]
    fit[lines, labels] = -np.inf
    suggested = fit.argmax(1)
    fit[lines, labels] = own
    scores = fit[lines, suggested] - own
    doubted = scores > 0
    if neighbours is not None:
        doubted &= np.sum((labels[neighbours[:, :5]] == labels[:, None]) & (neighbours[:, :5] >= 0), 1) <= 2
    return Suspects(scores, suggested, _beyond_doubt(fit, labels, suggested, doubted))


def _mean_cosines(units: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """n × K: each vector's mean cosine to each concept's other vectors."""
    sizes, lines = np.bincount(labels), np.arange(len(labels))
    fit = units @ centroids(units, labels).T.astype(units.dtype)
    fit[:, sizes == 0] = -np.inf
    others = np.where(sizes > 1, sizes - 1, np.nan)[labels]
    fit[lines, labels] = (fit[lines, labels] * sizes[labels] - np.einsum("nc,nc->n", units, units)) / others
    return fit


def _beyond_doubt(
    fit: np.ndarray, labels: np.ndarray, suggested: np.ndarray, doubted: np.ndarray
) -> np.ndarray:
    """Those that lie with the suggested concept, and farther from their own than any right label should."""
    concepts, likely = members(labels), np.zeros(len(labels), bool)
    for own, other in np.unique(np.column_stack([labels, suggested])[doubted], axis=0):
        rows = concepts[own]
        if min(len(rows), len(concepts[other])) < ENOUGH:
            continue
        here, there = (fit[each, other] - fit[each, own] for each in (rows, concepts[other]))
        width = max(spread(here), np.hypot(spread(here), spread(there)) / np.sqrt(2))
        gap = np.median(there) - np.median(here)
        limit = -stdtrit(len(rows) - 1, FALSE_ALARMS / len(labels)) * width
        if gap > APART * width:
            far = here - np.median(here) > max(limit, gap / 2)
            likely[rows[far & doubted[rows] & (suggested[rows] == other)]] = True
    return likely
