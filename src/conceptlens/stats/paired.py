"""How two models differ on the same samples. Their vectors share no basis, so all is compared by sample."""

from typing import NamedTuple

import numpy as np

from conceptlens.stats.indexing import ratio
from conceptlens.stats.intervals import mean_interval, p_positive


class PairedChange(NamedTuple):
    samples: int
    groups: int
    a: float
    b: float
    change: float  # b − a
    low: float
    high: float
    p_value: float  # one-sided, in the direction of the change


def paired_change(a: np.ndarray, b: np.ndarray, groups: np.ndarray, inflation: float = 1.0) -> PairedChange:
    """Over the samples that have both values. Those of one group count as dependent."""
    known = ~np.isnan(a) & ~np.isnan(b)
    if not known.any():
        return PairedChange(0, 0, np.nan, np.nan, np.nan, np.nan, np.nan, 1.0)
    a, b, groups = a[known].astype(float), b[known].astype(float), groups[known]
    change, low, high = mean_interval(b - a, groups, inflation)
    p_value = p_positive(np.sign(change) * (b - a), groups, inflation) if change else 1.0
    return PairedChange(len(a), len(np.unique(groups)), a.mean(), b.mean(), change, low, high, p_value)


def replaced_share(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """For two n × k tables of neighbours, padded with -1: the share of each row of `a` that `b` lacks."""
    kept = (a[:, :, None] == b[:, None, :]).any(2)
    return ratio((~kept & (a >= 0)).sum(1), (a >= 0).sum(1))
