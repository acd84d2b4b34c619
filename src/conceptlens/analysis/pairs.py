"""The one pass over all pairs of vectors, from which retrieval, separation, overlap and outliers follow.

n vectors carry labels from 0 to K − 1. Memory is O(n·k + K²) beside one block of distances.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from conceptlens.analysis.distances import Bank, smallest
from conceptlens.stats.indexing import places, related

PAIRS_PER_CELL = 6


@dataclass(frozen=True)
class Pairs:
    """Positions are those of the vectors. Where there is no such vector they are -1, and distances NaN."""

    neighbours: np.ndarray  # n × k, nearest first; ties go to the lower position
    neighbour_distances: np.ndarray
    own_distance: np.ndarray  # n: to the nearest other vector with the same label
    rival: np.ndarray  # n: the nearest vector with another label
    rival_distance: np.ndarray
    cumulative: np.ndarray  # n: the sum of the distances to all vectors with the same label (Eq. 13)
    intruded: np.ndarray  # K × K: how many of label i are strictly nearer to label j than to their own
    closest: np.ndarray  # K × K: the distance of the two labels' closest pair (Eq. 9)
    closest_row: np.ndarray  # K × K: that pair's vector with label i
    closest_other: np.ndarray  # K × K: and the one with label j
    farthest: np.ndarray  # K × K: the largest distance between label i and label j
    clearest_pairs: np.ndarray  # m × 2: the clearest few pairs that each cell of `intruded` counts, by cell
    clearest_distances: np.ndarray


def all_pairs(
    vectors: np.ndarray,
    labels: np.ndarray,
    *,
    k: int = 40,
    distance: str = "cosine",
    groups: np.ndarray | None = None,
    adjacent: csr_array | None = None,
    count: int = 0,
    advance: Callable[[int], None] = lambda steps: None,
) -> Pairs:
    """Two vectors of one group, or of `adjacent` groups, are never each other's neighbour.

    `count` is a lower limit on K.
    """
    order = np.argsort(labels, kind="stable")
    ordered, sizes = vectors[order], np.bincount(labels, minlength=count)
    ends = np.cumsum(sizes)
    spans = {
        label: slice(ends[label] - sizes[label], ends[label]) for label in np.flatnonzero(sizes).tolist()
    }
    bank = Bank(ordered, distance)
    groups = (order if groups is None else groups[order]).astype(np.int32)
    gathered = _Accumulator(labels, len(sizes), k)
    for part, block, noise in bank.blocks(ordered):
        rows = order[part]
        shape = len(rows), len(sizes)
        farthest, nearest, partner = np.full(shape, np.nan), np.full(shape, np.inf), np.full(shape, -1)
        farthest[:, list(spans)] = np.maximum.reduceat(block, [span.start for span in spans.values()], axis=1)
        for label in np.unique(labels[rows]):
            own = labels[rows] == label
            within = bank.distances(block[own, spans[label]], noise[own])
            gathered.cumulative[rows[own]] = within.sum(1, np.float64)
        block[related(groups[part], groups, adjacent)] = np.inf
        for label, span in spans.items():
            columns = span.start + block[:, span].argmin(1)
            nearest[:, label], partner[:, label] = block[np.arange(len(rows)), columns], order[columns]
        gathered.neighbours[rows], squared = smallest(block, noise, k, order)
        gathered.neighbour_distances[rows] = bank.distances(squared)
        gathered.add(rows, bank.distances(nearest, noise), partner, bank.distances(farthest, noise))
        advance(len(rows))
    return gathered.pairs()


class _Accumulator:
    """Folds each block's nearest and farthest distances by label into `Pairs`."""

    def __init__(self, labels: np.ndarray, count: int, k: int) -> None:
        n, square = len(labels), (count, count)
        self.labels = labels
        self.neighbours, self.neighbour_distances = np.empty((n, k), np.int32), np.empty((n, k), np.float32)
        self.own, self.rival_distance, self.cumulative = np.empty((3, n))
        self.rival = np.empty(n, int)
        self.intruded = np.zeros(square, np.int32)
        self.closest, self.farthest = np.full(square, np.inf), np.full(square, np.nan)
        self.closest_row, self.closest_other = np.full((2, *square), -1, np.int32)
        self.clearest_pairs = [(np.empty((0, 2), np.int32), np.empty(0))]

    def add(self, rows: np.ndarray, nearest: np.ndarray, partner: np.ndarray, farthest: np.ndarray) -> None:
        lines, labels = np.arange(len(rows)), self.labels[rows]
        own = self.own[rows] = nearest[lines, labels]
        nearest[lines, labels] = np.inf
        self.rival_distance[rows] = nearest.min(1)
        tied = nearest == self.rival_distance[rows, None]
        self.rival[rows] = np.where(tied, partner, len(self.labels)).min(1)

        intruded = (nearest < own[:, None]) & np.isfinite(own)[:, None]
        for label in np.unique(labels):
            here = np.flatnonzero(labels == label)
            self.intruded[label] += intruded[here].sum(0)
            self.farthest[label] = np.fmax(self.farthest[label], farthest[here].max(0))
            others = np.flatnonzero(nearest[here].min(0) < self.closest[label])
            best = here[nearest[here].argmin(0)][others]
            self.closest[label, others] = nearest[best, others]
            self.closest_row[label, others], self.closest_other[label, others] = (
                rows[best],
                partner[best, others],
            )
        found = np.column_stack([rows[np.nonzero(intruded)[0]], partner[intruded]]).astype(np.int32)
        self.clearest_pairs.append(self._clearest(found, nearest[intruded]))

    def _clearest(self, found: np.ndarray, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cells = self.labels[found] @ np.array([len(self.intruded), 1])
        order = np.lexsort((distances - self.own[found[:, 0]], cells))
        kept = order[places(cells[order]) < PAIRS_PER_CELL]
        return found[kept], distances[kept]

    def pairs(self) -> Pairs:
        clearest_pairs = self._clearest(*map(np.concatenate, zip(*self.clearest_pairs, strict=True)))
        self.rival[np.isinf(self.rival_distance)] = -1
        for distances in (self.own, self.rival_distance, self.closest):
            distances[np.isinf(distances)] = np.nan
        return Pairs(
            self.neighbours,
            self.neighbour_distances,
            self.own,
            self.rival,
            self.rival_distance,
            self.cumulative,
            self.intruded,
            self.closest,
            self.closest_row,
            self.closest_other,
            self.farthest,
            *clearest_pairs,
        )
