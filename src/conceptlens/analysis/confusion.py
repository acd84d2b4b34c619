"""Which pairs of concepts are confused beyond doubt.

Overlap alone does not tell: where nothing was learned every pair overlaps, and a large concept overlaps
everything. A confused pair is mixed, and its two concepts also pick each other out from among the rest.
"""

import numpy as np
from scipy.special import bdtrc

from conceptlens.analysis.intervals import MUTUAL, wilson
from conceptlens.analysis.pairs import Pairs

MIXED, SURELY_MIXED = 0.3, 0.1  # limits on the mixing and on its interval's lower end
ALPHA = 0.02


def confused(
    pairs: Pairs, labels: np.ndarray, overlap: np.ndarray, sizes: np.ndarray
) -> list[tuple[int, int]]:
    """The confused pairs, worst first, each with its more overlapped concept in front.

    `sizes` counts each concept's independent samples, and is 0 for a concept that has too few to judge.
    """
    count, judged = len(sizes), np.flatnonzero(sizes)
    counts = np.bincount(labels, minlength=count)
    met = pairs.rival >= 0
    rivals = np.zeros((count, count))
    np.add.at(rivals, (labels[met], labels[pairs.rival[met]]), 1)
    # The two overlaps add up to 0 for concepts that are apart, and to about 1 for concepts that are alike.
    mixing = overlap + overlap.T
    found = {}
    for first, second in judged[np.argwhere(np.triu(mixing[np.ix_(judged, judged)] >= MIXED, 1))].tolist():
        ways = [(first, second), (second, first)]
        lowest = sum(wilson(overlap[a, b], sizes[a] / MUTUAL)[1] for a, b in ways)
        shares = [rivals[a, b] / counts[a] for a, b in ways]
        chances = [counts[b] / (len(labels) - counts[a]) for a, b in ways]
        p_value = min(
            bdtrc(round(share * sizes[a]) - 1, sizes[a], chance)
            for (a, _), share, chance in zip(ways, shares, chances, strict=True)
        )
        alone = counts[first] + counts[second] == len(labels)
        if lowest >= SURELY_MIXED and (alone or p_value * len(judged) * (len(judged) - 1) < ALPHA):
            found[max(ways, key=lambda way: overlap[way])] = lowest * (sum(shares) - sum(chances) + alone)
    return sorted(found, key=lambda pair: -found[pair])
