"""Labels that are probably wrong: vectors that fit another concept better than their own."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from conceptlens.analysis.distances import unit
from conceptlens.analysis.metrics import precision
from conceptlens.analysis.outliers import spread
from conceptlens.stats.indexing import centroids, members
from conceptlens.stats.significance import ANSWER, ENOUGH

APART = 3.0  # standard deviations between the two concepts, before a label is called wrong


@dataclass(frozen=True)
class Suspects:
    scores: np.ndarray  # n: cosine to the suggested concept's centroid less that to its own; NaN if undefined
    suggested: np.ndarray  # n: the other concept that fits best
    likely: np.ndarray  # n, bool: wrong beyond doubt


def suspects(
    vectors: np.ndarray, labels: np.ndarray, neighbours: np.ndarray, touching: np.ndarray, iou: np.ndarray
) -> Suspects:
    """`touching` holds pairs of samples whose objects lie on each other, as a passenger does on a bus.

    Such a sample looks like the other's concept even if its label is right. That concept's lead counts half,
    and never makes the label `likely` wrong. Nor is a label that most of the `neighbours` share.
    A LoCE that misses its mask, as with a tiny object, says little about the label: below half the median
    `iou`, a positive score shrinks in proportion.
    """
    if len(np.unique(labels)) < 2:
        return Suspects(np.full(len(labels), np.nan), labels, np.zeros(len(labels), bool))
    fit, lines = _centroid_cosines(unit(vectors), labels), np.arange(len(labels))
    beside = np.zeros(fit.shape, bool)
    beside[touching, labels[touching[:, ::-1]]] = True
    leads = fit - fit[lines, labels][:, None]
    leads[lines, labels] = -np.inf
    leads[beside & (leads > 0)] /= 2
    suggested = leads.argmax(1)
    scores = np.where(np.isnan(fit[lines, labels]), np.nan, leads[lines, suggested])
    trust = np.minimum(1, (iou + 1e-9) / (np.median(iou) / 2 + 1e-9))
    scores = np.where(scores > 0, scores * trust, scores)
    doubted = (
        (scores > 0) & (trust == 1) & ~beside[lines, suggested] & ~(precision(neighbours, labels, 5) > 0.5)
    )
    return Suspects(scores, suggested, _beyond_doubt(fit, labels, suggested, doubted))


def _centroid_cosines(units: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """n × K. A vector is left out of its own concept's centroid."""
    sizes = np.bincount(labels)
    means = centroids(units, labels)
    fit = units @ unit(means).T.astype(units.dtype)
    fit[:, sizes == 0] = -np.inf
    for label, rows in enumerate(members(labels)):
        others = unit(len(rows) * means[label] - units[rows])
        fit[rows, label] = np.einsum("nc,nc->n", units[rows], others) if len(rows) > 1 else np.nan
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
        limit = -stdtrit(len(rows) - 1, ANSWER / len(labels)) * width
        if gap > APART * width:
            far = here - np.median(here) > max(limit, gap / 2)
            likely[rows[far & doubted[rows] & (suggested[rows] == other)]] = True
    return likely
