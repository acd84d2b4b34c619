"""Directions along which some objects stand apart from the rest. They are found without a look at errors.

Some point to the centres of clusters, which gather objects that are alike overall. The others gather objects
that share one thing and differ in all else. For those, each cluster starts a mixture of two Gaussians with
one covariance, the few and the rest, and expectation-maximisation moves it to where they lie furthest apart.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.special import expit, logit

from conceptlens.failures.slices.coordinates import Coordinates
from conceptlens.stats.dependence import independent_shares
from conceptlens.stats.indexing import places

OBJECTS_IN_A_CLUSTER = 20
MOST_CLUSTERS = 96
FITTED_ON = 10_000  # objects
FROM_A_GROUP = 30  # at most
STEPS = 8


def directions(points: Coordinates, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """d × m, for `Coordinates.along`."""
    order = np.lexsort((rng.random(len(groups)), groups))
    sample = rng.permutation(order[places(groups[order]) < FROM_A_GROUP])[:FITTED_ON]
    overall = points.overall[sample]
    return block_diag(
        _separating(points.whitened[sample], groups[sample], rng), overall.T @ _clusters(overall, rng)
    )


def _separating(points: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    points = points - points.mean(0)
    shares = independent_shares(groups, 0.5).astype(np.float32)[:, None]
    within_groups = _products_within(points, groups)

    def weighted(memberships: np.ndarray) -> np.ndarray:
        weights = memberships * shares
        return weights - weights.mean(0)

    memberships = _clusters(points, rng)
    for _ in range(STEPS):
        weights = weighted(memberships)
        # No object is scored by its own group: a few members would only confirm themselves.
        scores = points @ (points.T @ weights) - within_groups @ weights
        memberships = _posteriors(scores, memberships)
    return points.T @ weighted(memberships)


def _clusters(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """n × m: 1 for the members of coarse and of fine clusters, by the angle between points."""
    from sklearn.cluster import KMeans
    from sklearn.preprocessing import normalize

    if not points.any():
        return np.empty((len(points), 0), np.float32)
    units = normalize(points)
    distinct = rng.permutation(np.unique(units.round(3), axis=0))
    finest = min(max(len(points) // OBJECTS_IN_A_CLUSTER, 2), MOST_CLUSTERS, len(distinct))
    memberships = []
    for count in sorted({min(max(finest // 4, 2), finest), finest}):
        labels = KMeans(count, init=distinct[:count], max_iter=6).fit_predict(units)
        memberships.append(np.eye(count, dtype=np.float32)[labels])
    return np.hstack(memberships)


def _products_within(points: np.ndarray, groups: np.ndarray) -> sparse.csr_array:
    """n × n: the dot product of two points of one group, and 0 for other pairs."""
    in_group = sparse.csr_array((np.ones(len(groups), bool), (np.arange(len(groups)), groups)))
    rows, columns = (in_group @ in_group.T).nonzero()
    pieces = np.array_split(np.arange(len(rows)), 1 + len(rows) // 20_000)
    products = [np.einsum("ij,ij->i", points[rows[piece]], points[columns[piece]]) for piece in pieces]
    return sparse.csr_array((np.concatenate(products), (rows, columns)), shape=(len(groups), len(groups)))


def _posteriors(scores: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """Along each column, each object's chance to belong to the few, given the previous chances."""
    scores = (scores - scores.mean(0)) / (scores.std(0) + 1e-12)
    share = previous.mean(0).clip(1e-4, 1 - 1e-4)
    few = (previous * scores).mean(0) / share
    rest = -few * share / (1 - share)
    variance = np.maximum(1 - share * few**2 - (1 - share) * rest**2, 0.02)
    return expit(logit(share) + (few - rest) * (scores - (few + rest) / 2) / variance)
