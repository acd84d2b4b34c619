"""Turns scores into probabilities, by comparing the real labels' scores with those of made-up faults.

A score is first replaced by its rank among the made-up faults, as a standard normal z. Real faults then
follow N(0, 1), and right labels some N(−μ, σ²) further down. So the real labels are a mixture of the two with
an unknown share π of faults: Efron's two-groups model. If the scores cannot tell faults from right labels, a
small π explains them as well as a large one, and nothing becomes probable.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logsumexp, ndtr, ndtri

#: The scores are counted in bins that each hold a twentieth of the faults. The lowest bin holds a fifth.
_EDGES = ndtri(np.append(0, np.linspace(0.2, 1, 17)))
_SHARES = np.geomspace(1e-4, 0.9, 48)[:, None, None, None]
_DISTANCES = np.linspace(0, 8, 41)[:, None, None]
_WIDTHS = np.array([0.6, 0.7, 0.8, 0.9, 1, 1.1])[:, None]
_IMPOSSIBLE = -20.0
_Z = np.linspace(-4, 3, 71)


@dataclass(frozen=True)
class Calibration:
    scores: np.ndarray  # rising
    log_odds: np.ndarray  # that a label with that score is a fault

    @classmethod
    def fit(cls, real: np.ndarray, faults: np.ndarray) -> "Calibration":
        if not len(real) or not len(faults):
            return cls(np.zeros(1), np.full(1, _IMPOSSIBLE))
        counts = np.bincount(np.searchsorted(np.quantile(faults, ndtr(_EDGES[1:-1])), real), minlength=17)
        right = np.diff(ndtr((_EDGES + _DISTANCES) / _WIDTHS))
        expected = _SHARES * np.diff(ndtr(_EDGES)) + (1 - _SHARES) * right
        support = (counts * np.log(expected)).sum(-1, keepdims=True)
        support -= logsumexp(support)
        ratio = np.log(_WIDTHS) + (((_Z + _DISTANCES) / _WIDTHS) ** 2 - _Z**2) / 2
        odds = np.log(_SHARES / (1 - _SHARES)) + ratio
        # Averaged over all mixtures that fit, so that doubt about π keeps the probability low.
        fault, sound = ((np.exp(support) * expit(sign * odds)).sum((0, 1, 2)) for sign in (1, -1))
        rising = np.maximum.accumulate(np.log(fault + 1e-12) - np.log(sound + 1e-12)) + 1e-3 * _Z
        return cls(np.quantile(faults, ndtr(_Z)), rising)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """A score below that of every made-up fault is no fault."""
        return np.interp(scores, self.scores, self.log_odds, left=_IMPOSSIBLE)
