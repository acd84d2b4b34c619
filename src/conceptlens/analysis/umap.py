"""UMAP (McInnes, Healy and Melville, 2018) in two dimensions, with all edges of an epoch moved at once.

It needs no compilation, which in umap-learn takes longer than a whole report. Points are complex numbers.
"""

import numpy as np
from scipy.sparse import coo_array

from conceptlens.analysis.distances import as_points, neighbours

NEIGHBOURS, EPOCHS, NEGATIVES, RATE = 15, 300, 5, 0.5
A, B = 1.577, 0.895  # the similarity 1 / (1 + A·d^2B) that stands for a minimum distance of 0.1


def umap(vectors: np.ndarray, distance: str = "cosine", seed: int = 0) -> np.ndarray:
    """n × 2 coordinates."""
    if len(vectors) < 2:
        return np.zeros((len(vectors), 2), np.float32)
    rng = np.random.default_rng(seed)
    graph = _fuzzy_graph(*neighbours(vectors, min(NEIGHBOURS, len(vectors)) - 1, distance))
    points = _start(as_points(vectors, distance), rng)
    heads, tails = graph.row.astype(np.intp), graph.col.astype(np.intp)
    rates, due = graph.data / graph.data.max(), np.zeros(graph.nnz)
    for epoch in range(EPOCHS):
        due += rates
        active = np.flatnonzero(due >= 1)
        due[active] -= 1
        moved = heads[active]
        others = rng.integers(len(points), size=(NEGATIVES, len(active)))
        # The graph holds each edge twice and an edge moves both its ends, so each pull counts double.
        force = 2 * _pull(points[moved] - points[tails[active]]) + _push(points[moved] - points[others]).sum(
            0
        )
        np.add.at(points, moved, RATE * (1 - epoch / EPOCHS) * force)
    return (points - points.mean()).view(np.float32).reshape(-1, 2)


def place(coordinates: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Where further vectors go, given each one's nearest mapped vectors: between the three most central."""
    around = coordinates[anchors]
    spread = np.linalg.norm(around - np.median(around, axis=1, keepdims=True), axis=2)
    return np.take_along_axis(around, np.argsort(spread, axis=1)[:, :3, None], axis=1).mean(1)


def _fuzzy_graph(found: np.ndarray, distances: np.ndarray) -> coo_array:
    """Weights exp(−(d − nearest) / σ) that add up to log₂ k for each point, joined as a fuzzy union."""
    n, k = found.shape
    excess = (distances - distances[:, :1]).astype(np.float64)
    scale = excess.mean(1, keepdims=True) + 1e-12
    log_sigma = np.zeros((n, 1))
    for step in 4 * 0.5 ** np.arange(16):
        weights = np.exp(-excess / (scale * np.exp(log_sigma)))
        log_sigma += np.where(weights.sum(1, keepdims=True) > np.log2(k + 1), -step, step)
    directed = coo_array((weights.ravel(), (np.repeat(np.arange(n), k), found.ravel())), (n, n)).tocsr()
    return (directed + directed.T - directed * directed.T).tocoo()


def _start(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The two leading principal components, by power iteration, at a size of about 10."""
    centred = points - points.mean(0)
    scores = rng.standard_normal((len(points), 2)).astype(centred.dtype)
    for _ in range(12):
        scores = np.linalg.qr(centred @ (centred.T @ scores))[0]
    scores = 2.5 * np.sqrt(len(points)) * scores + rng.normal(0, 1e-3, scores.shape)
    return (scores @ np.array([1, 1j])).astype(np.complex64)


def _pull(offsets: np.ndarray) -> np.ndarray:
    squared = offsets.real**2 + offsets.imag**2 + 1e-12
    power = A * squared**B
    return offsets * (-2 * B * power / (squared * (1 + power)))


def _push(offsets: np.ndarray) -> np.ndarray:
    squared = offsets.real**2 + offsets.imag**2 + 1e-12
    strength = 2 * B / ((0.001 + squared) * (1 + A * squared**B))
    return offsets * np.minimum(strength, 4 / np.sqrt(squared))
