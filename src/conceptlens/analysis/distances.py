"""Exact distances and nearest neighbours, a block of queries at a time.

Both distances come from one product, |x − y|² = [x, |x|², 1] · [−2y, 1, |y|²]. The cosine distance 1 − cos is
half of that on unit vectors. Products are float64 for banks of up to `DOUBLE_UP_TO` vectors, where that is
cheap, and are then rounded to float32, so that equal distances come out equal.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from conceptlens.errors import unknown
from conceptlens.stats.indexing import places, related

DISTANCES = ("cosine", "euclidean")
DOUBLE_UP_TO = 20_000
BLOCK_ROWS, BLOCK_CELLS = 512, 50_000_000


def unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("...c,...c->...", vectors, vectors))[..., None]
    return vectors / np.where(lengths > 0, lengths, 1)


def check_distance(distance: str) -> None:
    if distance not in DISTANCES:
        raise unknown("distance", distance, DISTANCES)


def as_points(vectors: np.ndarray, distance: str) -> np.ndarray:
    """The points whose Euclidean distances order pairs as `distance` does."""
    check_distance(distance)
    return unit(vectors) if distance == "cosine" else vectors


class Bank:
    """Vectors, prepared for queries."""

    def __init__(self, vectors: np.ndarray, distance: str = "cosine") -> None:
        self.distance = distance
        self.dtype = np.float64 if len(vectors) <= DOUBLE_UP_TO else np.float32
        points = as_points(np.asarray(vectors, self.dtype), distance)
        # Centring keeps the digits that a large common offset would cancel.
        self.centre = (points.sum(0, np.float64) / max(len(points), 1)).astype(self.dtype)
        self.matrix = np.ones((len(points), points.shape[1] + 2), self.dtype)
        centred = np.subtract(points, self.centre, out=self.matrix[:, :-2])
        self.matrix[:, -1] = np.einsum("nc,nc->n", centred, centred)
        centred *= -2

    def blocks(self, queries: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Yields a slice of the queries, their squared distances to the bank, and each one's rounding noise.

        The next step overwrites the block.
        """
        step = max(1, min(BLOCK_ROWS, BLOCK_CELLS // max(len(self.matrix), 1), len(queries)))
        buffer = np.empty((step, len(self.matrix)), self.dtype)
        rounding = 2 * np.finfo(self.dtype).eps * (4 + np.sqrt(self.matrix.shape[1]))
        for start in range(0, len(queries), step):
            part = slice(start, min(start + step, len(queries)))
            points = as_points(np.asarray(queries[part], self.dtype), self.distance) - self.centre
            squares = np.einsum("nc,nc->n", points, points)
            left = np.column_stack([points, squares, np.ones_like(squares)])
            block = np.matmul(left, self.matrix.T, out=buffer[: len(left)])
            noise = rounding * (squares + rounding * (self.centre @ self.centre))
            yield part, block.astype(np.float32, copy=False), noise.astype(np.float32)[:, None]

    def distances(self, squared: np.ndarray, noise: np.ndarray | float = 0.0) -> np.ndarray:
        squared = np.where(squared <= noise, 0, squared)
        return squared / 2 if self.distance == "cosine" else np.sqrt(squared)

    def nearest(
        self,
        queries: np.ndarray,
        k: int,
        groups: tuple[np.ndarray, np.ndarray] | None = None,
        adjacent: csr_array | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each query's k nearest vectors and their distances.

        `groups` holds the queries' and the bank's groups. A query finds nothing in its own group,
        nor in an `adjacent` one.
        """
        found = np.empty((len(queries), k), np.int32)
        distances = np.empty((len(queries), k), np.float32)
        for part, block, noise in self.blocks(queries):
            if groups is not None:
                block[related(groups[0][part], groups[1], adjacent)] = np.inf
            found[part], squared = smallest(block, noise, k)
            distances[part] = self.distances(squared)
        return found, distances


def smallest(
    block: np.ndarray, noise: np.ndarray, k: int, names: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's k smallest finite cells: their columns' names and their values, padded with -1 and NaN.

    Ties go to the lower name. The k-th smallest of the minima of some groups of columns bounds the answer,
    so only the few cells under that bound are sorted.
    """
    height, width = block.shape
    bound = np.full((height, 1), np.finfo(np.float32).max)
    if width > k:
        groups = min(width, max(256, 16 * k))
        minima = block[:, : width - width % groups].reshape(height, -1, groups).min(1)
        bound = np.minimum(bound, np.partition(minima, k - 1, axis=1)[:, k - 1 : k])
    rows, columns = np.divmod(np.flatnonzero(block <= np.maximum(bound, noise)), max(width, 1))
    values = block[rows, columns]
    values[values <= noise[rows, 0]] = 0
    columns = columns if names is None else names[columns]
    order = np.lexsort((columns, values, rows))
    place = places(rows)
    kept = place < k
    found, squared = np.full((height, k), -1, np.int32), np.full((height, k), np.nan, np.float32)
    found[rows[kept], place[kept]] = columns[order[kept]]
    squared[rows[kept], place[kept]] = values[order[kept]]
    return found, squared


def neighbours(
    vectors: np.ndarray, k: int, distance: str = "cosine", groups: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each vector's k nearest others, outside its own group if there are groups, and their distances."""
    groups = np.arange(len(vectors)) if groups is None else groups
    return Bank(vectors, distance).nearest(vectors, k, (groups, groups))
