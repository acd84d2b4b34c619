"""The automatic cut of one concept's vectors into sub-concepts.

Ward's tree splits anything, and a long Gaussian cloud splits the same way in every resample. So a split must
pass two tests:

1. It explains more variance than it would in one Gaussian of the same covariance. With X = U·S·Vᵀ centred,
   U is uniformly distributed for every Gaussian, so redrawing U gives the null distribution. Unit vectors
   have lighter tails than a Gaussian, which would pass for a split, so their null is put on the sphere too.
2. Its clusters come back when the tree is grown again on resampled vectors.
"""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist
from scipy.special import stdtr

from conceptlens.analysis.distances import unit
from conceptlens.analysis.hierarchy import Tree
from conceptlens.stats.indexing import by_size
from conceptlens.stats.significance import SEARCH, significant

SMALLEST, SMALLEST_SHARE = 5, 0.03  # of a sub-concept
MOST = 400  # vectors that are searched; the others join the nearest centroid
COMPONENTS = 10
DEPTH = 4  # the test looks at the best 1, 2, … of this many splits together
DRAWS = 40
TAIL = 12  # degrees of freedom of the t distribution that extends the draws, whose tail is heavy
RESAMPLES, STABLE = 12, 0.65


@dataclass(frozen=True)
class ConceptSplit:
    labels: np.ndarray  # n, from 0 for the largest sub-concept; all 0 if the concept does not split
    stability: np.ndarray  # for each sub-concept, its mean best Jaccard index in the resampled trees
    p_value: float  # against one Gaussian

    @property
    def count(self) -> int:
        return len(self.stability)


def sub_concepts(vectors: np.ndarray, seed: int = 0, groups: np.ndarray | None = None) -> ConceptSplit:
    """Distances are Euclidean. Only one vector of each group (an image) counts as evidence for a split."""
    rng = np.random.default_rng(seed)
    searched = rng.permutation(len(vectors))
    if groups is not None:
        searched = rng.permutation(searched[np.unique(groups[searched], return_index=True)[1]])
    points = vectors[np.sort(searched[:MOST])].astype(np.float64)
    smallest = max(SMALLEST, round(SMALLEST_SHARE * len(points)))
    parts, p_value = _divide(points, np.arange(len(points)), smallest, rng)
    while len(parts) > 1:
        stability = _stability(points, parts, rng)
        means = np.array([points[part].mean(0) for part in parts])
        labels = _settle(vectors, means)
        sizes = np.bincount(labels, minlength=len(parts))
        quality = np.where(sizes < SMALLEST, 0, stability)
        if quality.min() >= STABLE:
            ordered = by_size(labels)
            return ConceptSplit(ordered, stability[labels[np.unique(ordered, return_index=True)[1]]], p_value)
        parts = _merge(parts, means, quality)
    return ConceptSplit(np.zeros(len(vectors), int), np.ones(1), p_value)


def _components(points: np.ndarray) -> np.ndarray:
    """The leading columns of U·S, less the noise floor that the next eigenvalue shows."""
    centred = points - points.mean(0)
    wide = centred.shape[1] >= len(centred)
    variances, axes = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
    variances, axes = variances[::-1], axes[:, ::-1]
    wanted = min(COMPONENTS, len(points) // SMALLEST)
    kept = np.flatnonzero(variances[:wanted] > 1e-12 * np.sum(points**2))
    floor = 0.95 * variances[: wanted + 1][-1] if len(variances) > 3 else 0
    directions = axes[:, kept] if wide else centred @ axes[:, kept] / np.sqrt(variances[kept])
    return directions * np.sqrt(variances[kept] - floor)


def _ward(scores: np.ndarray) -> np.ndarray:
    return linkage(pdist(scores), "ward")


def _large_splits(merges: np.ndarray, smallest: int) -> np.ndarray:
    """The merges that have enough leaves on both sides, highest first."""
    sizes = np.append(np.ones(len(merges) + 1), merges[:, 3])
    return np.flatnonzero(sizes[merges[:, :2].astype(int)].min(1) >= smallest)[::-1]


def _explained(merges: np.ndarray, smallest: int) -> np.ndarray:
    """−log of the share of the variance that the best 1, 2, … large splits leave."""
    gains = np.zeros(DEPTH)
    best = merges[_large_splits(merges, smallest)[:DEPTH], 2] ** 2
    gains[: len(best)] = best
    return -np.log(np.maximum(1 - np.cumsum(gains) / np.sum(merges[:, 2] ** 2), 1e-9))


def _null_draws(points: np.ndarray, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Gaussians in the scores' shape. If the points lie on a sphere, these are put on it too."""
    draws, lengths = rng.standard_normal((DRAWS, *scores.shape)), np.linalg.norm(points, axis=1)
    if np.ptp(lengths) > 1e-3 * lengths.mean():
        return draws
    shares = np.sum((points.T @ unit(scores.T).T) ** 2, axis=0) / np.sum(lengths**2)
    sigmas = np.sqrt(shares)
    for _ in range(4):  # widen the Gaussian until it has the points' variances once it is on the sphere
        scaled = draws * sigmas
        scaled /= np.sqrt(max(1 - shares.sum(), 0) + np.sum(scaled**2, axis=2, keepdims=True))
        sigmas = sigmas * np.sqrt(shares / np.mean(scaled**2, axis=(0, 1)))
    return scaled


def _p_value(scores: np.ndarray, merges: np.ndarray, smallest: int, draws: np.ndarray) -> float:
    observed, scales = _explained(merges, smallest), np.linalg.norm(scores, axis=0)
    null, beaten = [], np.zeros(DEPTH)
    for rotation in np.linalg.qr(draws - draws.mean(1, keepdims=True))[0]:
        # A small draw often has no large split at all. Allowing it one leaf less keeps the null unimodal.
        null.append(_explained(_ward(rotation * scales), smallest - 1))
        beaten += null[-1] >= observed
        if beaten.min() >= 2:  # far from significant, whatever the other draws give
            return 1.0
    z = (observed - np.mean(null, axis=0)) / (np.std(null, axis=0, ddof=1) + 1e-9)
    return min(1.0, min(DEPTH, len(scores) // smallest - 1) * float(stdtr(TAIL, -z.max())))


def _divide(
    points: np.ndarray, rows: np.ndarray, smallest: int, rng: np.random.Generator
) -> tuple[list[np.ndarray], float]:
    """Splits `rows` for as long as a part is not one Gaussian. Small stray branches belong to no part."""
    if len(rows) < 2 * smallest or not (scores := _components(points[rows])).size:
        return [rows], 1.0
    merges = _ward(scores)
    splits = _large_splits(merges, smallest)
    if not len(splits):
        return [rows], 1.0
    p_value = _p_value(scores, merges, smallest, _null_draws(points[rows], scores, rng))
    if not significant(p_value, SEARCH):
        return [rows], p_value
    tree = Tree(merges)
    sides = [rows[tree.leaves(child)] for child in tree.children[splits[0]]]
    return [part for side in sides for part in _divide(points, side, smallest, rng)[0]], p_value


def _stability(points: np.ndarray, parts: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    scores = _components(points)
    inside = np.array([np.isin(np.arange(len(points)), part) for part in parts])
    jaccard = np.zeros(len(parts))
    for _ in range(RESAMPLES):
        drawn = rng.permutation(len(points))[: round(0.8 * len(points))]
        tree = Tree(_ward(scores[drawn]))
        wanted, place = inside[:, drawn[tree.order]], np.arange(len(drawn))
        nodes = (tree.starts[:-1, None] <= place) & (place < (tree.starts + tree.sizes)[:-1, None])
        shared = wanted.astype(np.float32) @ nodes.T.astype(np.float32)
        scored = shared / (wanted.sum(1, keepdims=True) + tree.sizes[:-1] - shared)
        # What the other parts leave is no branch of the tree, and yet as stable as they are.
        best = nodes[scored.argmax(1)]
        left = best.sum(0) == best
        jaccard += np.maximum(scored.max(1), (left & wanted).sum(1) / np.maximum((left | wanted).sum(1), 1))
    return jaccard / RESAMPLES


def _settle(vectors: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Each vector's nearest centroid."""
    centre = means.mean(0)
    return ((vectors - centre) @ (means - centre).T - np.sum((means - centre) ** 2, axis=1) / 2).argmax(1)


def _merge(parts: list[np.ndarray], means: np.ndarray, quality: np.ndarray) -> list[np.ndarray]:
    """Joins the weakest part to the nearest other one, sparing the stable parts if it can."""
    weakest = int(quality.argmin())
    order = np.lexsort((np.linalg.norm(means - means[weakest], axis=1), quality >= STABLE))
    joined = (weakest, order[order != weakest][0])
    rest = [part for number, part in enumerate(parts) if number not in joined]
    return [*rest, np.concatenate([parts[number] for number in joined])]
