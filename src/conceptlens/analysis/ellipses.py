"""Gaussian mixtures with full covariances on a two-dimensional map, their size chosen by BIC.

A Gaussian's log-density is linear in φ = (1, x, y, x², xy, y²), so each half of an EM step is one product.
"""

from dataclasses import dataclass

import numpy as np

from conceptlens.analysis.hierarchy import Tree

POINTS_PER_COMPONENT = 5
RIDGE = 0.005  # added to the variances, in the map's units, so that no component collapses onto a line
STEPS, TOLERANCE = 100, 1e-3


@dataclass(frozen=True)
class Mixture:
    weights: np.ndarray  # m
    means: np.ndarray  # m × 2
    covariances: np.ndarray  # m × 2 × 2
    labels: np.ndarray  # each point's likeliest component
    bic: float

    def ellipses(self) -> dict[str, np.ndarray]:
        """The 1σ contours: half axes, and the major one's angle in degrees.

        A component that only takes up one or two strays has no shape, and is left out.
        """
        shown = self.weights * len(self.labels) > 2.5
        variances, axes = np.linalg.eigh(self.covariances[shown])
        return {
            "component": np.flatnonzero(shown),
            "weight": self.weights[shown],
            "x": self.means[shown, 0],
            "y": self.means[shown, 1],
            "major": np.sqrt(variances[:, 1]),
            "minor": np.sqrt(variances[:, 0]),
            "angle": np.degrees(np.arctan2(axes[:, 1, 1], axes[:, 0, 1])) % 180,
        }


def best_mixture(points: np.ndarray, most: int) -> Mixture:
    """Tries every count up to 8, then steps of a quarter, and then the counts around the best of those."""
    points = points.astype(np.float64)
    most = max(1, min(most, len(points) // POINTS_PER_COMPONENT))
    tree = Tree.grow(points)
    fitted: dict[int, Mixture] = {}

    def attempt(count: int) -> int:
        if 1 <= count <= most and count not in fitted:
            fitted[count] = fit_mixture(points, tree.labels(tree.cut_by_count(count)))
        return min(fitted, key=lambda each: fitted[each].bic)

    count = best = attempt(1)
    while count < min(most, 2 * best + 8):
        count = min(most, count + max(1, count // 4))
        best = attempt(count)
    step = best // 8
    while step:
        centre = best
        attempt(centre - step)
        best, step = attempt(centre + step), step // 2
    return fitted[best]


def fit_mixture(points: np.ndarray, start: np.ndarray) -> Mixture:
    """EM from the partition `start`."""
    n, count, centre = len(points), int(start.max()) + 1, points.mean(0)
    x, y = (points - centre).T
    features = np.array([np.ones(n), x, y, x * x, x * y, y * y])
    shares, previous = (np.arange(count)[:, None] == start).astype(float), -np.inf
    for _ in range(STEPS):
        moments = features @ shares.T
        mass = moments[0] + 1e-10
        mx, my, xx, xy, yy = moments[1:] / mass
        xx, xy, yy = xx - mx * mx + RIDGE, xy - mx * my, yy - my * my + RIDGE
        determinant = xx * yy - xy * xy
        a, b, c = yy / determinant, -xy / determinant, xx / determinant
        u, v = a * mx + b * my, b * mx + c * my
        constant = np.log(mass / (2 * np.pi * n)) - (np.log(determinant) + u * mx + v * my) / 2
        log_density = np.array([constant, u, v, -a / 2, -b, -c / 2]).T @ features
        peak = log_density.max(0)
        shares = np.exp(np.maximum(log_density - peak, -60))
        total = shares.sum(0)
        shares /= total
        likelihood = float(np.mean(peak + np.log(total)))
        if likelihood - previous < TOLERANCE:
            break
        previous = likelihood
    covariances = np.array([[xx, xy], [xy, yy]]).transpose(2, 0, 1)
    bic = (6 * count - 1) * np.log(n) - 2 * n * likelihood
    return Mixture(mass / n, np.column_stack([mx, my]) + centre, covariances, shares.argmax(0), bic)
