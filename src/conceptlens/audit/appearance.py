"""What each concept's objects look like, learned from their vectors."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from conceptlens.analysis.distances import unit

SHRINKAGE = 0.5  # of the scatter within concepts, toward a sphere
PENALTY = 3.0
SHARPNESS = 20.0  # how much more a near neighbour counts than a far one


@dataclass(frozen=True)
class Appearance:
    """Three classifiers that err differently: by centroid, by neighbours and by ridge regression."""

    examples: np.ndarray  # n × D unit vectors
    members: sparse.csr_array  # n × K, one-hot
    mean: np.ndarray
    sphering: np.ndarray  # D × D: makes the scatter within concepts a sphere
    centroids: np.ndarray  # K × D, sphered and of unit length
    weights: np.ndarray  # D × K

    @classmethod
    def fit(cls, vectors: np.ndarray, concepts: np.ndarray, count: int) -> "Appearance":
        ones, identity = np.ones(len(vectors), np.float32), np.eye(vectors.shape[1])
        members = sparse.csr_array((ones, (np.arange(len(vectors)), concepts)), (len(vectors), count))
        sizes = members.sum(0)
        mean, means = vectors.mean(0), members.T @ vectors / np.maximum(sizes, 1)[:, None]
        within = vectors - means[concepts]
        scatter = within.T @ within / len(vectors)
        scatter = scatter + (SHRINKAGE * scatter.diagonal().mean() + 1e-6) * identity
        sphering = linalg.inv(linalg.cholesky(scatter)).astype(np.float32)
        centroids = unit((means - mean) @ sphering) * (sizes > 0)[:, None]
        # Rare concepts get more weight, or the regression would never choose them.
        balance = sizes[concepts] ** -0.5
        weighted = vectors * (balance / balance.mean())[:, None]
        weights = linalg.solve(
            weighted.T @ vectors + PENALTY * identity, weighted.T @ members, assume_a="pos"
        )
        return cls(vectors, members, mean, sphering, centroids, weights.astype(np.float32))

    @property
    def sizes(self) -> np.ndarray:
        return self.members.sum(0)

    def votes(self, vectors: np.ndarray) -> np.ndarray:
        """n × K × 3: how well each vector fits each concept, on about the scale of a log probability."""
        by_centroid = unit((vectors - self.mean) @ self.sphering) @ self.centroids.T
        by_neighbours = np.log1p(np.exp(SHARPNESS * vectors @ self.examples.T) @ self.members)
        return np.stack([5 * by_centroid, by_neighbours / 2, 5 * vectors @ self.weights], -1)


@dataclass(frozen=True)
class Shapes:
    """Each concept's usual size and proportions, as Student's t around their logarithms."""

    means: np.ndarray  # K × 2
    variances: np.ndarray

    @classmethod
    def fit(cls, shapes: np.ndarray, concepts: np.ndarray, count: int) -> "Shapes":
        """A concept with few objects borrows from all the others."""

        def blended(values: np.ndarray, overall: np.ndarray, borrowed: int) -> np.ndarray:
            sums = np.column_stack([np.bincount(concepts, column, count) for column in values.T])
            return (sums + borrowed * overall) / (np.bincount(concepts, minlength=count)[:, None] + borrowed)

        means = blended(shapes, shapes.mean(0), 2)
        return cls(means, blended((shapes - means[concepts]) ** 2, shapes.var(0), 5) + 1e-3)

    def log_density(self, shapes: np.ndarray) -> np.ndarray:
        """n × K."""
        distances = (shapes[:, None] - self.means) ** 2 / self.variances
        return (-3 * np.log1p(distances / 5) - np.log(self.variances) / 2).sum(-1)
