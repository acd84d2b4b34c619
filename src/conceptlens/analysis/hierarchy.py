"""Agglomerative clustering, its three cuts, and purity."""

from collections.abc import Callable

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from conceptlens.analysis.distances import as_points
from conceptlens.errors import unknown

LINKAGES = ("ward", "complete")
PURE, SMALL = 0.8, 0.05


def euclidean_pairs(points: np.ndarray) -> np.ndarray:
    """SciPy's condensed distances, through one matrix product."""
    centred = points - points.mean(0, np.float64)
    squared = centred @ centred.T
    lengths = squared.diagonal().copy()
    squared *= -2
    squared += lengths
    squared += lengths[:, None]
    return np.sqrt(np.maximum(squareform(squared, checks=False), 0))


class Tree:
    """A dendrogram of n leaves. Nodes are numbered as in SciPy. A cut lists nodes from left to right."""

    def __init__(self, linkage: np.ndarray) -> None:
        self.linkage = linkage
        self.n = n = len(linkage) + 1
        self.root = 2 * n - 2
        self.children: list[list[int]] = linkage[:, :2].astype(int).tolist()
        self.sizes = np.append(np.ones(n, int), linkage[:, 3].astype(int))
        self.heights = np.append(np.zeros(n), linkage[:, 2])
        starts, sizes = [0] * (2 * n - 1), self.sizes.tolist()
        for node in range(self.root, n - 1, -1):
            left, right = self.children[node - n]
            starts[left], starts[right] = starts[node], starts[node] + sizes[left]
        self.starts = np.array(starts)  # each node's leaves are a run of `order`
        self.order = np.argsort(self.starts[:n])

    @classmethod
    def grow(cls, vectors: np.ndarray, linkage: str = "ward", distance: str = "euclidean") -> "Tree":
        """Ward's method needs Euclidean distances: under `cosine` it clusters the unit vectors."""
        if linkage not in LINKAGES:
            raise unknown("linkage", linkage, LINKAGES)
        pairs = euclidean_pairs(as_points(vectors.astype(np.float64), distance))
        if (linkage, distance) == ("complete", "cosine"):
            pairs = pairs**2 / 2
        return cls(hierarchy.linkage(pairs, linkage) if len(pairs) else np.empty((0, 4)))

    def leaves(self, node: int) -> np.ndarray:
        return self.order[self.starts[node] : self.starts[node] + self.sizes[node]]

    def labels(self, cut: list[int]) -> np.ndarray:
        """For each leaf, its node's place in the cut."""
        return np.repeat(np.arange(len(cut)), self.sizes[cut])[self.starts[: self.n]]

    def _cut(self, selected: Callable[[int], bool]) -> list[int]:
        cut, waiting = [], [self.root]
        while waiting:
            node = waiting.pop()
            if node < self.n or selected(node):
                cut.append(node)
            else:
                waiting += reversed(self.children[node - self.n])
        return cut

    def cut_by_height(self, height: float) -> list[int]:
        return self._cut(lambda node: self.heights[node] <= height)

    def cut_by_count(self, count: int) -> list[int]:
        return self._cut(lambda node: node <= self.root - count + 1)

    def cut_by_purity(self, labels: np.ndarray, pure: float = PURE, small: float = SMALL) -> list[int]:
        """Algorithm 1: the highest nodes that are pure enough, or too small a share to split."""
        return self._cut(
            lambda node: (
                self.sizes[node] / self.n <= small
                or np.bincount(labels[self.leaves(node)]).max() / self.sizes[node] >= pure
            )
        )


def majorities(clusters: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each cluster's commonest label; of tied ones, the lowest."""
    count = labels.max() + 1
    cells, sizes = np.unique(clusters.astype(np.int64) * count + labels, return_counts=True)
    commonest = np.zeros(clusters.max() + 1, int)
    ranked = cells[np.lexsort((-sizes, cells // count))]
    owners, first = np.unique(ranked // count, return_index=True)
    commonest[owners] = ranked[first] % count
    return commonest


def purity(clusters: np.ndarray, labels: np.ndarray) -> float:
    """Eq. 7: the share of samples that have their cluster's commonest label."""
    return float(np.mean(majorities(clusters, labels)[clusters] == labels))


def shuffled_purity(cluster: Callable[[np.ndarray], np.ndarray], labels: np.ndarray, seed: int) -> float:
    """The mean purity under shuffled labels. `cluster` is given them, because Algorithm 1 looks at labels."""
    rng = np.random.default_rng(seed)
    shuffles = (rng.permutation(labels) for _ in range(20))
    return float(np.mean([purity(cluster(each), each) for each in shuffles]))
