"""How unusual a vector is for its concept."""

import numpy as np

from conceptlens.stats.indexing import members

PRIOR = 10  # a concept's own spread outweighs the common one from this many samples on


def spread(values: np.ndarray) -> float:
    """A standard deviation that outliers do not move: the scaled median absolute deviation."""
    return 1.4826 * float(np.median(np.abs(values - np.median(values))))


def distance_scores(cumulative: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Robust z-scores of the cumulative distance, which compare across concepts. NaN for a lone sample."""
    concepts = [rows for rows in members(labels) if len(rows) > 1]
    excess = np.full(len(labels), np.nan)
    for rows in concepts:
        excess[rows] = (cumulative[rows] - np.median(cumulative[rows])) / (cumulative[rows].mean() or 1)
    common = spread(excess[~np.isnan(excess)]) if concepts else 0
    for rows in concepts:
        scale = (len(rows) * spread(excess[rows]) + PRIOR * common) / (len(rows) + PRIOR)
        excess[rows] /= max(scale, 1e-3)
    return excess


def log_likelihoods(points: np.ndarray, components: np.ndarray) -> np.ndarray:
    """Each point's log-density per channel, under a mixture of diagonal Gaussians over its concept.

    A point is left out of its own component, which it would otherwise widen. Variances are shrunk towards
    their mean over the channels. NaN below three points.
    """
    if len(points) < 3:
        return np.full(len(points), np.nan)
    points = points.astype(np.float64)
    floor = 1e-6 * points.var(0).mean() + 1e-30
    densities = []
    for rows in members(components):
        squares = (points - points[rows].mean(0)) ** 2
        sizes = np.full((len(points), 1), len(rows))
        sizes[rows] -= 1
        scatter = np.tile(squares[rows].sum(0), (len(points), 1))
        scatter[rows] -= squares[rows] * len(rows) / (len(rows) - 1)
        squares[rows] *= (len(rows) / (len(rows) - 1)) ** 2
        common = scatter.mean(1, keepdims=True) / (sizes - 1)
        variances = np.maximum((scatter + PRIOR * common) / (sizes - 1 + PRIOR), floor)
        exponent = np.sum(squares / variances + np.log(2 * np.pi * variances), axis=1)
        densities.append(np.log(sizes[:, 0] / (len(points) - 1)) - exponent / 2)
    return np.logaddexp.reduce(densities) / points.shape[1]
