"""Clusters of a layer's LoCEs by every method, with their centroids and purity."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from conceptlens.analysis.hierarchy import LINKAGES, PURE, SMALL, Tree, majorities, shuffled_purity
from conceptlens.analysis.partitions import agreement, factor_clusters, mixture_clusters
from conceptlens.analysis.results import Dendrogram
from conceptlens.analysis.space import Space
from conceptlens.analysis.tables import identified
from conceptlens.errors import ConceptLensError, unknown
from conceptlens.stats.indexing import centroids, members
from conceptlens.stats.intervals import MUTUAL, Estimate, share_interval

METHODS = (*LINKAGES, "mixture", "nmf")
MOST_COMPONENTS = 200


@dataclass(frozen=True)
class Clusters:
    """A partition of the LoCEs of some concepts. Where they are many, it was found on a stratified sample."""

    space: Space
    labels: np.ndarray  # each LoCE's cluster, from 0
    method: str
    cut: str  # "automatic", "adaptive" (Algorithm 1), "count" or "height"
    dendrogram: Dendrogram | None = None
    recut: Callable[[np.ndarray], np.ndarray] | None = None  # the sample's clusters under other concepts

    def __repr__(self) -> str:
        return f"{self.count} clusters in {self.space.layer} ({self.method}, {self.cut} cut)\n{self.table}"

    @property
    def count(self) -> int:
        return int(self.labels.max()) + 1

    @cached_property
    def purity(self) -> Estimate:
        """Eq. 7, with its value under shuffled labels as the control."""
        space = self.space
        clusters, labels = self.labels[space.sampled], space.labels[space.sampled]
        right = (majorities(clusters, labels)[clusters] == labels).astype(float)
        control = shuffled_purity(self.recut or (lambda _: clusters), labels, space.spaces.seed)
        return Estimate(*share_interval(right, space.groups[space.sampled], MUTUAL), control)

    @property
    def centroids(self) -> np.ndarray:
        """count × C: the SGloCEs (Eq. 5)."""
        return centroids(self.space.vectors, self.labels)

    @property
    def samples(self) -> pd.DataFrame:
        """A line for each sample, with its cluster."""
        return identified(self.space.folder, pd.DataFrame({"row": self.space.rows, "cluster": self.labels}))

    @property
    def table(self) -> pd.DataFrame:
        """A line for each cluster: its commonest concept with its share (Eq. 6), and the next ones."""
        concepts, lines = self.space.spaces.concepts, []
        for number, rows in enumerate(members(self.labels)):
            counts = np.bincount(self.space.labels[rows])
            first, *others = np.argsort(-counts, kind="stable")[: min(4, np.count_nonzero(counts))]
            also = [f"{concepts[label]} ({counts[label]})" for label in others]
            lines.append((number, len(rows), concepts[first], counts[first] / len(rows), also))
        return pd.DataFrame(lines, columns=["cluster", "samples", "concept", "purity", "also"])


def cluster(
    space: Space,
    method: str = "ward",
    *,
    count: int | None = None,
    height: float | None = None,
    pure: float = PURE,
    small: float = SMALL,
) -> Clusters:
    """Without `count` or `height`, one concept gets the automatic cut and several get Algorithm 1.

    A mixture or a factorisation then has one component for each sub-concept, or for each concept.
    """
    _check(space, method, count, height, pure, small)
    present = np.unique(space.labels)
    cut = "count" if count else "height" if height is not None else "adaptive"
    if cut == "adaptive" and len(present) == 1:
        cut, split = "automatic", space.split(present[0])
        if method == "ward":
            return Clusters(space, split.labels, method, cut)
        count = split.count
    if method in LINKAGES:
        return _by_tree(space, method, cut, count, height, pure, small)
    partition = mixture_clusters if method == "mixture" else factor_clusters
    labels = partition(
        space.points[space.sampled], count or min(len(present), MOST_COMPONENTS), space.spaces.seed
    )
    return Clusters(space, labels[space.anchors[:, 0]], method, cut.replace("adaptive", "count"))


def adaptive_clusters(space: Space) -> Clusters | None:
    """Ward's tree cut by Algorithm 1, as a report shows it. None below two LoCEs."""
    return _by_tree(space, "ward", "adaptive", None, None, PURE, SMALL) if len(space) > 1 else None


def method_agreement(space: Space, count: int | None = None) -> pd.DataFrame:
    """Compares every two methods, and each with the labels, at one number of clusters."""
    count = cluster(space, "mixture").count if count is None else count
    found = {method: cluster(space, method, count=count).labels[space.sampled] for method in METHODS}
    if len(np.unique(space.labels)) > 1:
        found["labels"] = space.labels[space.sampled]
    return pd.DataFrame(
        {"method": first, "other": second, "clusters": count, **agreement(found[first], found[second])}
        for first, second in combinations(found, 2)
    )


def _by_tree(
    space: Space, linkage: str, cut: str, count: int | None, height: float | None, pure: float, small: float
) -> Clusters:
    tree = Tree.grow(space.vectors[space.sampled], linkage, space.spaces.distance)

    def select(labels: np.ndarray) -> list[int]:
        if count:
            return tree.cut_by_count(count)
        return tree.cut_by_purity(labels, pure, small) if height is None else tree.cut_by_height(height)

    selected = select(space.labels[space.sampled])
    labels = tree.labels(selected)[space.anchors[:, 0]]
    dendrogram = Dendrogram(space.rows[space.sampled], tree.linkage, selected, space.spread(labels, -1))
    return Clusters(space, labels, linkage, cut, dendrogram, lambda other: tree.labels(select(other)))


def _check(
    space: Space, method: str, count: int | None, height: float | None, pure: float, small: float
) -> None:
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if not len(space):
        raise ConceptLensError(
            f"There is nothing to cluster: no fit of these concepts succeeded in {space.layer}."
        )
    if count is not None and height is not None:
        raise ConceptLensError("Give a count of clusters or a height to cut at, not both.")
    most = len(space.sampled) if method in LINKAGES else min(len(space.sampled), MOST_COMPONENTS)
    if count is not None and not 1 <= count <= most:
        raise ConceptLensError(f"The count of clusters must be from 1 to {most}, not {count}.")
    if height is not None and method not in LINKAGES:
        raise ConceptLensError(f"The method {method} has no tree to cut at a height. Give a count.")
    if height is not None and not height >= 0:
        raise ConceptLensError(f"The height must be 0 or more, not {height}.")
    if not (0 <= pure <= 1 and 0 <= small <= 1):
        raise ConceptLensError(f"`pure` and `small` are shares from 0 to 1, not {pure} and {small}.")
