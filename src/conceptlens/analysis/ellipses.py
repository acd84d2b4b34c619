"""Gaussian mixtures with full covariances on a two-dimensional map, their size chosen by BIC."""

from dataclasses import dataclass

import numpy as np

from conceptlens.analysis.hierarchy import Tree
from conceptlens.analysis.partitions import unconverged_is_fine
from conceptlens.stats.indexing import members

POINTS_PER_COMPONENT = 5
RIDGE = 0.005  # added to the variances, in the map's units, so that no component collapses onto a line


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
    from sklearn import config_context
    from sklearn.mixture import GaussianMixture

    parts = [points[rows] for rows in members(start)]
    covariances = np.array([np.cov(part.T, bias=True) + RIDGE * np.eye(2) for part in parts])
    mixture = GaussianMixture(
        len(parts),
        reg_covar=RIDGE,
        weights_init=np.bincount(start) / len(points),
        means_init=[part.mean(0) for part in parts],
        precisions_init=np.linalg.inv(covariances),
    )
    # A map needs hundreds of small fits, and checking the input would take longer than they do.
    with unconverged_is_fine(), config_context(assume_finite=True, skip_parameter_validation=True):
        labels = mixture.fit_predict(points)
    # `mixture.bic` would score all points again. Each component has 6 parameters, and the weights sum to 1.
    bic = (6 * len(parts) - 1) * np.log(len(points)) - 2 * len(points) * mixture.lower_bound_
    return Mixture(mixture.weights_, mixture.means_, mixture.covariances_, labels, bic)
