"""Where to cut a ranking of objects, so that those above the cut fail most clearly."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import rel_entr

SMALLEST = 8  # objects above a cut
LARGEST_SHARE = 0.6
CUTS = 40
FEWEST_ERRORS = 3  # independent ones


class Cuts(NamedTuple):
    """The best cut of each ranking."""

    thresholds: np.ndarray  # objects with a higher score are inside
    evidence: np.ndarray  # the log likelihood ratio of their errors; 0 if they fail no more than expected
    rates: np.ndarray  # of errors, inside


class Rankings:
    """Columns of scores, n × m, each with `CUTS` possible cuts. NaN is below every cut."""

    def __init__(self, scores: np.ndarray) -> None:
        count, columns = scores.shape
        ordered = np.sort(-scores.T, axis=1)
        above = np.geomspace(min(SMALLEST, count / 2), LARGEST_SHARE * count, CUTS).astype(int)
        self.thresholds = np.nan_to_num(-ordered[:, above], nan=-np.inf)
        passed = np.zeros(scores.shape, np.int8)
        for thresholds in self.thresholds.T:
            passed += scores > thresholds
        objects, column = np.nonzero(passed)
        starts = np.append(0, np.bincount(objects, minlength=count).cumsum())
        between = column * CUTS + CUTS - passed[objects, column]
        # For each ranking and cut, the objects between it and the cut above. Sums over them are one product.
        self._between = sparse.csr_array(
            (np.ones(len(between), np.float32), between, starts), shape=(count, columns * CUTS)
        ).T

    def best_cuts(self, failed: np.ndarray, expected: np.ndarray, weights: np.ndarray) -> Cuts:
        """Objects with a weight of 0 have no say."""
        terms = np.stack([weights, weights * failed, weights * expected], 1)
        totals = terms.sum(0)
        terms[:, 2] *= totals[1] / max(totals[2], 1e-9)
        inside = (self._between @ terms.astype(np.float32)).reshape(-1, CUTS, 3).cumsum(1)
        evidence = log_ratio(inside) + log_ratio(terms.sum(0) - inside)
        size, errors, expected_errors = np.moveaxis(inside, 2, 0)
        evidence[(errors <= expected_errors) | (errors < FEWEST_ERRORS)] = 0
        best = np.arange(len(evidence)), evidence.argmax(1)
        return Cuts(self.thresholds[best], evidence[best], (errors[best] + 0.5) / (size[best] + 1))


def log_ratio(sums: np.ndarray) -> np.ndarray:
    """How much likelier errors are at their own rate than at the expected one.

    The last axis holds the number of objects, of errors, and of expected errors.
    """
    size, errors, expected = np.moveaxis(np.maximum(sums, 1e-9), -1, 0)
    passes, expected_passes = np.maximum(size - errors, 0), np.maximum(size - expected, 0.01 * size)
    return rel_entr(errors, expected) + rel_entr(passes, expected_passes)
