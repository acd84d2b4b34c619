"""The few coordinates in which slices are sought: what vectors and pixels hold beyond concept and size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from conceptlens.failures.slices.expected import log_size
from conceptlens.stats.indexing import centroids

PER_LAYER = 48  # principal components
FITTED_ON = 5000  # objects
SHRINK = 0.1  # of the mean variance, added to each before whitening
LEAST_LIKENESS = 0.1  # objects that share one trait are hardly alike overall, and still a slice


@dataclass(frozen=True)
class Coordinates:
    """Two views of n objects. An object without vectors lies at its concept's centre."""

    # The layers, whitened. Here the mean of some objects is also the direction that best tells them from the
    # rest (Fisher's), however slight their difference is.
    whitened: np.ndarray
    # The layers and the measured looks, at unit length. Here objects are near if they are alike overall.
    overall: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> "Coordinates":
        return Coordinates(self.whitened[rows], self.overall[rows])

    def likeness(self, rows: np.ndarray) -> float:
        """The mean cosine between two of these objects."""
        total = self.overall[rows].sum(0)
        return max(float(total @ total - len(rows)) / max(len(rows) * (len(rows) - 1), 1), LEAST_LIKENESS)

    def along(self, axes: np.ndarray) -> np.ndarray:
        """An axis has an entry for each coordinate of both views."""
        split = self.whitened.shape[1]
        return self.whitened @ axes[:split] + self.overall @ axes[split:]


def coordinates(
    layers: Sequence[np.ndarray], looks: np.ndarray, concepts: np.ndarray, areas: np.ndarray, seed: int = 0
) -> Coordinates:
    """`layers` holds each layer's vectors, and `looks` a column for each measure. Both may have NaN."""
    rng, size = np.random.default_rng(seed), log_size(areas)
    parts = [_components(vectors, concepts, size, rng) for vectors in layers]
    points = np.hstack([np.empty((len(concepts), 0), np.float32), *parts])
    overall = np.hstack([_to_unit_spread(points), _to_unit_spread(_standardised(looks, concepts))])
    return Coordinates(_whitened(points), overall / (np.linalg.norm(overall, axis=1, keepdims=True) + 1e-12))


def _components(
    vectors: np.ndarray, concepts: np.ndarray, size: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The principal components of what concept and size leave of the vectors."""
    from sklearn.utils.extmath import randomized_svd

    known = np.flatnonzero(np.isfinite(vectors).all(1) & vectors.any(1))
    if len(known) < 2:
        return np.empty((len(vectors), 0), np.float32)
    points = vectors[known].astype(np.float32, copy=False)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    curve = np.stack([size[known], size[known] ** 2], 1).astype(np.float32)
    for each in (points, curve):
        each -= centroids(each, concepts[known]).astype(np.float32)[concepts[known]]
    points -= curve @ (np.linalg.pinv(curve.T @ curve) @ (curve.T @ points))
    fitted_on = points[rng.permutation(len(points))[:FITTED_ON]]
    count = min(PER_LAYER, *fitted_on.shape)
    axes = randomized_svd(fitted_on, count, n_iter=2, random_state=int(rng.integers(2**31)))[2]
    result = np.zeros((len(vectors), count), np.float32)
    result[known] = _to_unit_spread(points @ axes.T)
    return result


def _standardised(looks: np.ndarray, concepts: np.ndarray) -> np.ndarray:
    known = np.isfinite(looks).all(1)
    result = np.zeros(looks.shape, np.float32)
    if known.any():
        centred = looks[known] - centroids(looks[known], concepts[known])[concepts[known]]
        result[known] = centred / (centred.std(0) + 1e-6)
    return result


def _to_unit_spread(points: np.ndarray) -> np.ndarray:
    return points / (np.sqrt((points**2).sum(1).mean()) + 1e-6)


def _whitened(points: np.ndarray) -> np.ndarray:
    if not points.size:
        return points
    values, directions = np.linalg.eigh(points.T @ points / len(points))
    values = np.maximum(values, 0)
    return points @ (directions / np.sqrt(values + SHRINK * values.mean() + 1e-12))
