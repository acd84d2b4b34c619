"""Are small objects missed more often than larger ones of the same concepts?"""

from dataclasses import dataclass, replace

import numpy as np

from conceptlens.failures.slices.cases import Cases
from conceptlens.failures.slices.excess import Excess, measure_excess
from conceptlens.failures.slices.finder import SMALLEST_ODDS_RATIO, searchable
from conceptlens.stats.significance import ENOUGH, SEARCH, significant

LIMITS = (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1)  # shares of the image
LARGEST_SHARE = 0.6  # of the objects that may count as small


@dataclass(frozen=True)
class SizeEffect:
    limit: float  # a small object covers less than this share of its image
    small: np.ndarray  # positions
    excess: Excess  # `expected` is the rate on the same concepts' larger objects


def size_effect(cases: Cases) -> SizeEffect | None:
    """At the limit that separates most clearly."""
    if not searchable(cases):
        return None
    by_concept, everything = replace(cases, areas=np.ones(len(cases))), np.ones(len(cases), bool)
    found = []
    for limit in LIMITS:
        small = cases.areas < limit
        excess = measure_excess(by_concept, small, everything) if small.mean() <= LARGEST_SHARE else None
        if excess and excess.groups >= ENOUGH and excess.odds_ratio >= SMALLEST_ODDS_RATIO:
            found.append(SizeEffect(limit, np.flatnonzero(small), excess))
    best = min(found, key=lambda each: each.excess.p_value, default=None)
    return best if best and significant(best.excess.p_value, SEARCH, len(LIMITS)) else None
