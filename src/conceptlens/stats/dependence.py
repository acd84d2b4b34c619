"""How much less the objects of one group say than as many independent objects.

With ρ the correlation within a group, the mean of its m objects is as sure as that of m / (1 + ρ(m − 1))
independent ones (Kish's design effect). Groups are numbered from 0.
"""

import numpy as np


def correlation_within(residuals: np.ndarray, groups: np.ndarray) -> float:
    """ρ from 0 to 1, for residuals with a mean of 0. Large groups count no more than their objects."""
    sizes, sums, squares = (np.bincount(groups, each) for each in (None, residuals, residuals**2))
    shared = sizes > 1
    products = (sums**2 - squares)[shared] / (sizes[shared] - 1)
    total = squares[shared].sum()
    return float(np.clip(products.sum() / total, 0, 1)) if total > 0 else 0.0


def independent_shares(groups: np.ndarray, correlation: float) -> np.ndarray:
    """For each object, the share of one independent object that it counts as."""
    return 1 / (1 + correlation * (np.bincount(groups)[groups] - 1))


def variance_of_sum(deviations: np.ndarray, groups: np.ndarray, correlation: float) -> float:
    """The variance of a sum of terms with these standard deviations."""
    sums = np.bincount(groups, deviations)
    return float((1 - correlation) * (deviations @ deviations) + correlation * (sums @ sums))
