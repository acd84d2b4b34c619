"""Retrieval, overlap and separation, with what each gives under shuffled labels. NaN is "undefined".

Retrieval and `overlapped` give one value per vector, so that subsets can be averaged and studies paired.
"""

import numpy as np
from scipy.sparse import csr_array

from conceptlens.analysis.pairs import Pairs
from conceptlens.stats.indexing import ratio


def candidates(
    labels: np.ndarray, groups: np.ndarray | None = None, adjacent: csr_array | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """For each vector, how many may be its neighbours: those with its label, and all."""
    if not len(labels):
        return labels, labels
    groups = np.arange(len(labels)) if groups is None else groups
    shape = groups.max() + 1 if adjacent is None else adjacent.shape[0], labels.max() + 1
    excluded = csr_array((np.ones(len(labels), int), (groups, labels)), shape)
    if adjacent is not None:
        excluded = adjacent.astype(int) @ excluded
    return np.bincount(labels)[labels] - excluded[groups, labels], len(labels) - excluded.sum(1)[groups]


def _hits(neighbours: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    return (labels[neighbours[:, :k]] == labels[:, None]) & (neighbours[:, :k] >= 0)


def precision(neighbours: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    """The share of the k nearest (or of all, if there are fewer) that have the query's label."""
    return ratio(_hits(neighbours, labels, k).sum(1), (neighbours[:, :k] >= 0).sum(1))


def average_precision(neighbours: np.ndarray, labels: np.ndarray, k: int, relevant: np.ndarray) -> np.ndarray:
    """Σ_{i ≤ k} precision@i · hit_i / min(k, relevant)"""
    hits = _hits(neighbours, labels, k)
    at_rank = hits.cumsum(1) / np.arange(1, hits.shape[1] + 1)
    return ratio((at_rank * hits).sum(1), np.minimum(k, relevant))


def chance_average_precision(relevant: np.ndarray, total: np.ndarray, k: int) -> np.ndarray:
    """AP@k of a random order: Σ_i (p + (i − 1)·q) / i, with p for one hit and q for two."""
    one = ratio(relevant, total)
    two = one * (relevant - 1) / np.maximum(total - 1, 1)
    ranks = np.minimum(k, total)
    harmonic = np.append(0, np.cumsum(1 / np.arange(1, ranks.max(initial=0) + 1)))[ranks]
    return ratio(one * harmonic + two * (ranks - harmonic), np.minimum(k, relevant))


def overlapped(pairs: Pairs) -> np.ndarray:
    """1 for a vector that is strictly nearer to another label than to its own, else 0."""
    margin = pairs.own_distance - pairs.rival_distance
    return np.where(np.isnan(margin), np.nan, margin > 0)


def overlap_matrix(pairs: Pairs, labels: np.ndarray) -> np.ndarray:
    """Eq. 18: the share of label i that is strictly nearer to label j than to its own."""
    judged = np.bincount(labels[~np.isnan(pairs.own_distance)], minlength=len(pairs.intruded))
    return np.where(np.isnan(pairs.closest), np.nan, ratio(pairs.intruded, judged[:, None]))


def chance_overlap_matrix(labels: np.ndarray, count: int, relevant: np.ndarray) -> np.ndarray:
    """|j| / (|j| + |i| − 1), where |i| − 1 stands for a query's candidates with its own label."""
    sizes = np.bincount(labels, minlength=count)
    own = ratio(np.bincount(labels, relevant, count), np.bincount(labels, relevant > 0, count))
    chance = sizes / (sizes + own[:, None])
    return np.where(np.eye(count, dtype=bool) | (sizes == 0), np.nan, chance)


def absolute_separation(pairs: Pairs, labels: np.ndarray) -> np.ndarray:
    """Eqs. 8–10: the distance to the closest vector of another label, over the label's mean distance."""
    count = len(pairs.closest)
    sizes = np.bincount(labels, minlength=count)
    mean_within = ratio(np.bincount(labels, pairs.cumulative, count), sizes * (sizes - 1))
    return ratio(np.fmin.reduce(pairs.closest, axis=1, initial=np.nan), mean_within)


def pairwise_separation(pairs: Pairs, labels: np.ndarray) -> np.ndarray:
    """Eqs. 11 and 12: the distance of two labels' closest pair, over the diameter of their union."""
    enough = np.bincount(labels, minlength=len(pairs.closest)) >= 2
    own = np.where(enough, np.diag(pairs.farthest), np.nan)
    return ratio(pairs.closest, np.maximum(pairs.farthest, np.maximum.outer(own, own)))
