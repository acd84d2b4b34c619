"""Small operations on arrays of counts and integer labels."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """NaN where `below` is not positive."""
    return above / np.where(below > 0, below, np.nan)


def members(labels: np.ndarray, count: int = 0) -> list[np.ndarray]:
    """For each label from 0 on, and for at least `count` labels, the positions that have it."""
    sizes = np.bincount(labels, minlength=count)
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(sizes))[:-1]


def related(a: np.ndarray, b: np.ndarray, adjacent: "csr_array | None" = None) -> np.ndarray:
    """len(a) × len(b): whether two groups are the same, or too close to be independent as `adjacent` says."""
    return a[:, None] == b if adjacent is None else adjacent[a].toarray()[:, b]


def centroids(vectors: np.ndarray, labels: np.ndarray, count: int = 0) -> np.ndarray:
    """Each label's mean vector (Eq. 5): a GloCE or an SGloCE. A label without members gets zeros."""
    sums = [vectors[rows].sum(0, np.float64) / max(len(rows), 1) for rows in members(labels, count)]
    return np.reshape(sums, (len(sums), vectors.shape[1]))


def by_size(labels: np.ndarray) -> np.ndarray:
    """The same partition, numbered from its largest part."""
    _, first, inverse, sizes = np.unique(labels, return_index=True, return_inverse=True, return_counts=True)
    return np.argsort(np.lexsort((first, -sizes)))[inverse]


def places(ordered: np.ndarray) -> np.ndarray:
    """For sorted labels, how many equal ones come before each."""
    return np.arange(len(ordered)) - np.searchsorted(ordered, ordered)


def first_of_each(labels: np.ndarray) -> np.ndarray:
    """The position at which each label first occurs, in order."""
    return np.sort(np.unique(labels, return_index=True)[1])


def in_turn(labels: np.ndarray) -> np.ndarray:
    """Positions: each label's first, then each label's second, and so on. Within a turn the order stays."""
    order = np.argsort(labels, kind="stable")
    turns = np.empty(len(labels), int)
    turns[order] = places(labels[order])
    return np.argsort(turns, kind="stable")


def stratified(labels: np.ndarray, limit: int, seed: int) -> np.ndarray:
    """At most `limit` positions, in order: up to half shared evenly by the labels, the rest in proportion."""
    if len(labels) <= limit:
        return np.arange(len(labels))
    order = np.lexsort((np.random.default_rng(seed).random(len(labels)), labels))
    sizes, place = np.bincount(labels), places(labels[order])
    even = min(20, limit // (2 * np.count_nonzero(sizes)))
    priority = np.where(place < even, -1, place / sizes[labels[order]])
    return np.sort(order[np.argsort(priority, kind="stable")[:limit]])
