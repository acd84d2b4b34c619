"""Means with 95% intervals. NaN is left out, and the values of one group of images count as dependent."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

Interval = tuple[float, float, float]  # the mean, and the ends of its interval
Z = 1.959963984540054
# Neighbours are often mutual, and then two queries report one fact. This twice the variance at most.
MUTUAL = 2.0


class Estimate(NamedTuple):
    """A figure with its 95% interval, and what the same measurement gives where nothing was learned."""

    value: float
    low: float
    high: float
    control: float

    @property
    def interval(self) -> str:
        """The interval of a share, for a sentence."""
        return f"95% interval {self.low:.0%} to {self.high:.0%}"


def wilson_ends(share: ArrayLike, size: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's interval for shares of `size` independent trials. A size need not be whole."""
    p, n = np.asarray(share, float), np.asarray(size, float)
    centre = (n * p + Z**2 / 2) / (n + Z**2)
    half = Z * np.sqrt(n * np.maximum(p * (1 - p), 0) + Z**2 / 4) / (n + Z**2)
    return np.clip(centre - half, 0, p), np.clip(centre + half, p, 1)


def wilson(share: float, size: float) -> Interval:
    if not size > 0:
        return np.nan, np.nan, np.nan
    low, high = wilson_ends(share, size)
    return float(share), float(low), float(high)


def _mean_and_variance(values: np.ndarray, groups: np.ndarray | None) -> tuple[float, float, int]:
    """The mean, its cluster-robust variance, and the number of groups."""
    known = ~np.isnan(values)
    if not known.any():
        return np.nan, np.nan, 0
    values = values[known].astype(np.float64)
    mean = float(values.mean())
    sums = values - mean
    if groups is not None:
        sums = np.bincount(np.unique(groups[known], return_inverse=True)[1], sums)
    if len(sums) < 2:
        return mean, np.nan, 1
    return mean, float(sums @ sums) / len(values) ** 2 * len(sums) / (len(sums) - 1), len(sums)


def share_interval(values: np.ndarray, groups: np.ndarray | None = None, inflation: float = 1.0) -> Interval:
    """For values from 0 to 1: Wilson's interval at their effective sample size.

    That is the number of independent trials whose mean would vary as much as these values' mean does.
    Unlike a t interval, it does not shrink to a point when a few values are all 0.
    """
    mean, variance, size = _mean_and_variance(values, groups)
    effective_size: float = size
    if variance > 1e-20:
        few_groups = (Z / stdtrit(size - 1, 0.975)) ** 2  # widens the interval as Student's t would
        effective_size = mean * (1 - mean) / variance * few_groups
    return wilson(mean, effective_size / inflation)


def mean_interval(values: np.ndarray, groups: np.ndarray | None = None, inflation: float = 1.0) -> Interval:
    """Student's interval, as for paired differences."""
    mean, variance, size = _mean_and_variance(values, groups)
    half = float(stdtrit(size - 1, 0.975) * np.sqrt(inflation * variance))
    return mean, mean - half, mean + half


def p_positive(values: np.ndarray, groups: np.ndarray | None = None, inflation: float = 1.0) -> float:
    """The one-sided p-value of the mean being above 0. It is 1 where there is no telling."""
    mean, variance, size = _mean_and_variance(values, groups)
    return float(stdtr(size - 1, -mean / np.sqrt(inflation * variance + 1e-20))) if size > 1 else 1.0
