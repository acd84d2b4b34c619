"""Whether a split of a concept is news, or only shows where and when its objects were photographed.

A cause explains the difference between two clusters if it tells their members apart by itself: a sample's
nearest neighbours by that cause alone, from other groups of images, vote on which cluster it is in.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
from scipy.spatial.distance import pdist, squareform

from conceptlens.analysis.distances import neighbours
from conceptlens.stats.indexing import by_size, centroids

# How each cause completes "split by …". Of those that explain a split equally well, the earlier one is named.
CAUSES = {
    "sequence": "the stretch of video that they are in",
    "image shape": "the shape of their image",
    "size": "size",
    "position": "their position in the image",
    "grid": "how they fall on the layer's cells",
    "slight": "differences that are slight beside those between concepts",
}
EXPLAINS = 0.85  # the area under the ROC curve of the votes
VOTERS = 5
MOST = 200  # members of each cluster that are looked at


def explained_parts(
    vectors: np.ndarray,
    parts: np.ndarray,
    causes: Mapping[str, Sequence[np.ndarray]],
    groups: np.ndarray,
    least_gap: float = 0.0,
) -> tuple[np.ndarray, str | None]:
    """Joins the clusters that differ only by a cause, or by less than `least_gap`, the most alike first.

    `causes` holds, for some of `CAUSES`, one or more ways to measure it, each as n × d values. Returns the
    clusters that remain. If only one would, it returns the given ones instead, with their commonest cause.
    """
    joined, found = parts, Counter[str]()
    while joined.max() > 0:
        gaps = squareform(pdist(centroids(vectors, joined)))
        for first, second in sorted(combinations(range(len(gaps)), 2), key=lambda pair: gaps[pair]):
            cause = _cause(np.flatnonzero(joined == first), np.flatnonzero(joined == second), causes, groups)
            if cause or gaps[first, second] < least_gap:
                found[cause or "slight"] += 1
                joined = by_size(np.where(joined == second, first, joined))
                break
        else:
            return joined, None
    return parts, next((cause for cause, _ in found.most_common(1)), None)


def _cause(
    first: np.ndarray, second: np.ndarray, causes: Mapping[str, Sequence[np.ndarray]], groups: np.ndarray
) -> str | None:
    first, second = (np.random.default_rng(0).permutation(rows)[:MOST] for rows in (first, second))
    # Shuffled, because neighbours at equal distances are taken in their order.
    rows = np.random.default_rng(0).permutation(np.append(first, second))
    in_first = np.isin(rows, first)
    power = {
        name: max(_separation(values[rows], in_first, groups[rows]) for values in ways)
        for name, ways in causes.items()
    }
    best = max(power, key=lambda name: round(power[name], 2))
    return best if power[best] >= EXPLAINS else None


def _separation(values: np.ndarray, in_first: np.ndarray, groups: np.ndarray) -> float:
    """The chance that a member of the first cluster gets more votes for it than one of the second."""
    if not np.ptp(values, axis=0).any():
        return 0.5
    voters = neighbours(values, VOTERS, "euclidean", groups)[0]
    votes = (in_first[voters] & (voters >= 0)).sum(1) / np.maximum((voters >= 0).sum(1), 1)
    return float(np.mean(np.sign(votes[in_first, None] - votes[~in_first])) + 1) / 2
