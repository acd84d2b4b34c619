"""Does a slice fail more often than other objects of the same concepts and sizes?

The test is a score test in the manner of Mantel and Haenszel. Within each stratum of concept and size, it
contrasts the slice's residuals (failed − expected) with those of the other objects. The objects of one group
count as dependent.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from conceptlens.failures.slices.cases import Cases
from conceptlens.stats.dependence import correlation_within, independent_shares, variance_of_sum
from conceptlens.stats.intervals import wilson

# A slice's own correlation starts from this many groups in which all objects fail or pass together.
CAUTIOUS_GROUPS = 2


@dataclass(frozen=True)
class Excess:
    """A slice's errors on the objects that were tested."""

    objects: int
    groups: int
    errors: int
    low: float  # the 95% interval of errors / objects
    high: float
    expected: float  # the rate at which other objects of the same concepts and sizes fail
    p_value: float

    @property
    def rate(self) -> float:
        return self.errors / self.objects

    @property
    def odds_ratio(self) -> float:
        return float(np.exp(logit(self.rate) - logit(self.expected)))


def measure_excess(cases: Cases, inside: np.ndarray, tested: np.ndarray) -> Excess | None:
    """`inside` and `tested` are masks. The slice needs tested objects, and others to compare them with."""
    from scipy.stats import pearson3

    members = np.flatnonzero(inside & tested)
    others = np.flatnonzero(~inside & tested & np.isin(cases.strata, cases.strata[members]))
    if not len(members) or not len(others):
        return None
    residuals, variances = cases.failed - cases.expected, cases.expected * (1 - cases.expected)
    among_others = correlation_within(residuals[others] - residuals[others].mean(), cases.groups[others])
    correlation = max(among_others, _own_correlation(cases, inside))

    weights = independent_shares(cases.groups[members], correlation)
    other_weights = independent_shares(cases.concept_in_group[others], correlation)
    here, there = (
        np.bincount(cases.strata[part], weight * variances[part], cases.strata.max() + 1)
        for part, weight in ((members, weights), (others, other_weights))
    )
    share = here / np.maximum(here + there, 1e-12)  # the slice's share of each stratum
    contrast = np.concatenate(
        [weights * (1 - share[cases.strata[members]]), -other_weights * share[cases.strata[others]]]
    )
    both = np.concatenate([members, others])
    # Members and others of one group are taken as independent, which can only overstate the variance.
    clusters = 2 * cases.groups[both] + inside[both]
    deviations = contrast * np.sqrt(variances[both])
    spread = np.sqrt(variance_of_sum(deviations, clusters, correlation)) + 1e-12
    # Where errors are rare, a few of them make a large sum by chance: the sum is skewed.
    totals = np.bincount(clusters, contrast)[clusters]
    third = contrast * variances[both] * (1 - 2 * cases.expected[both])
    skew = third @ ((1 - correlation) * contrast**2 + correlation * totals**2) / spread**3
    # The sum moves in steps of one object, or of a whole group where its objects always fail together.
    half_step = np.median((contrast + correlation**2 * (totals - contrast))[: len(members)]) / 2
    p_value = pearson3.sf((contrast @ residuals[both] - half_step) / spread, max(skew, 0))

    errors, sizes = int(cases.failed[members].sum()), np.bincount(cases.groups[members])
    independent = len(members) / (1 + correlation * (sizes @ sizes / len(members) - 1))
    _, low, high = wilson(errors / len(members), independent)
    expected = float(rates_like_others(cases, members, others, penalty=0.05).mean())
    return Excess(len(members), int(np.count_nonzero(sizes)), errors, low, high, expected, float(p_value))


def rates_like_others(
    cases: Cases, members: np.ndarray, others: np.ndarray, penalty: float = 1.0
) -> np.ndarray:
    """The members' chances to fail, if they failed as the others of their concepts do.

    `cases.expected` holds the slice's own errors too. Each concept's odds are moved to fit the others alone.
    The `penalty` on the square of that move steadies rare concepts. A rate that is shown needs a slight one.
    """
    odds, concepts = logit(np.clip(cases.expected, 1e-4, 1 - 1e-4)), cases.concepts[others]
    shifts = np.zeros(cases.concepts.max() + 1)
    for _ in range(8):  # Newton's method
        rates = expit(odds[others] + shifts[concepts])
        slope = np.bincount(concepts, cases.failed[others] - rates, len(shifts)) - penalty * shifts
        curvature = np.bincount(concepts, rates * (1 - rates), len(shifts)) + penalty
        shifts += np.clip(slope / curvature, -1, 1)
    return expit(odds[members] + shifts[cases.concepts[members]])


def _own_correlation(cases: Cases, inside: np.ndarray) -> float:
    """Copies of one object fail together, even where the different objects of an image do not."""
    failed, groups = cases.failed[inside], cases.groups[inside]
    if failed.all() or not failed.any():
        return 1.0
    shared = np.count_nonzero(np.bincount(groups) > 1)
    measured = correlation_within(failed - failed.mean(), groups)
    return (shared * measured + CAUTIOUS_GROUPS) / (shared + CAUTIOUS_GROUPS)
