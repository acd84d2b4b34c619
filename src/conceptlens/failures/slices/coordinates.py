"""The few coordinates in which slices are sought: what the vectors hold beyond concept and size."""

from collections.abc import Sequence

import numpy as np

from conceptlens.failures.slices.expected import log_size
from conceptlens.stats.indexing import centroids

PER_LAYER = 48  # principal components
FITTED_ON = 5000  # objects
SHRINK = 0.1


def coordinates(
    layers: Sequence[np.ndarray], concepts: np.ndarray, areas: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """n × d. Each layer weighs the same. An object whose vector is NaN lies at its concept's centre."""
    size = log_size(areas)
    parts = [_components(vectors, concepts, size, rng) for vectors in layers]
    return np.hstack([np.empty((len(concepts), 0), np.float32), *parts])


def whitened(points: np.ndarray) -> np.ndarray:
    """Here the mean of some points is also the direction that best tells them from the rest (Fisher's)."""
    if not points.size:
        return points
    points = points - points.mean(0)
    values, directions = np.linalg.eigh(points.T @ points / len(points))
    values = np.maximum(values, 0)
    return points @ (directions / np.sqrt(values + SHRINK * values.mean() + 1e-12))


def _components(
    vectors: np.ndarray, concepts: np.ndarray, size: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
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
    projected = points @ axes.T
    result = np.zeros((len(vectors), count), np.float32)
    result[known] = projected / (np.sqrt((projected**2).sum(1).mean()) + 1e-12)
    return result
