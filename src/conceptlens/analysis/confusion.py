"""Which pairs of concepts are confused beyond doubt.

Overlap alone does not tell: where nothing was learned every pair overlaps, and a large concept overlaps
everything. A confused pair is mixed, and stands out from the other concepts in one of two ways: its concepts
pick each other as neighbours, or they are alike to each other while both are apart from some other.
"""

import numpy as np
from scipy.special import bdtrc

from conceptlens.analysis.pairs import Pairs
from conceptlens.stats.indexing import ratio
from conceptlens.stats.intervals import MUTUAL, wilson_ends
from conceptlens.stats.significance import SEARCH, significant

# A pair's mixing is the sum of its two overlaps: 0 for concepts that are apart, and about 1 for the same.
APART, MIXED = 0.1, 0.3
ALIKE = 0.4  # of the overlap under shuffled labels, both ways


def confused(
    pairs: Pairs, labels: np.ndarray, overlap: np.ndarray, sizes: np.ndarray
) -> list[tuple[int, int]]:
    """The confused pairs, worst first, each with its more overlapped concept in front.

    `sizes` counts each concept's independent samples, and is 0 for a concept that has too few to judge.
    """
    judged, met = np.flatnonzero(sizes), pairs.rival >= 0
    rivals = np.zeros_like(overlap)
    np.add.at(rivals, (labels[met], labels[pairs.rival[met]]), 1)
    overlap, rivals = overlap[np.ix_(judged, judged)], rivals[np.ix_(judged, judged)]
    counts, sizes = np.bincount(labels, minlength=len(sizes))[judged], sizes[judged, None]

    low = wilson_ends(overlap, sizes / MUTUAL)[0]
    mixing, surely = overlap + overlap.T, low + low.T
    shares, chances = rivals / counts[:, None], np.minimum(ratio(counts, len(labels) - counts[:, None]), 1)
    p_values = bdtrc(np.round(shares * sizes).astype(int) - 1, sizes, chances)
    picks = significant(p_values, SEARCH, len(judged) * (len(judged) - 1))
    alike = (low >= ALIKE * counts / (counts + counts[:, None])) & (mixing < APART).any(1, keepdims=True)
    stands_out = picks | picks.T | (alike & alike.T) | (len(judged) == 2)

    found = np.argwhere(np.triu((mixing >= MIXED) & (surely >= APART) & stands_out, 1))
    excess = shares - chances
    found = found[np.argsort(-(surely * (excess + excess.T))[*found.T], kind="stable")]
    ordered = np.where((overlap >= overlap.T)[*found.T][:, None], found, found[:, ::-1])
    return [(first, second) for first, second in judged[ordered].tolist()]
