"""Clustering without a tree: a mixture in the original space, a matrix factorisation, and their agreement."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from conceptlens.stats.indexing import by_size


@contextmanager
def unconverged_is_fine() -> Iterator[None]:
    """The labels settle long before the parameters do."""
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        yield


def mixture_clusters(points: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """A Gaussian mixture with diagonal covariances, since clusters have fewer samples than channels."""
    from sklearn.mixture import GaussianMixture

    if count == 1:
        return np.zeros(len(points), int)
    points = points.astype(np.float64)
    floor = 0.05 * points.var(0).mean() + 1e-12
    mixture = GaussianMixture(count, covariance_type="diag", reg_covar=floor, n_init=3, random_state=seed)
    with unconverged_is_fine():
        return by_size(mixture.fit_predict(points))


def factor_clusters(points: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """Each sample's strongest factor in an NMF. LoCEs are signed, so each channel counts as two parts."""
    from sklearn.decomposition import NMF

    if count == 1:
        return np.zeros(len(points), int)
    centred = points - points.mean(0)
    parts = np.maximum(np.hstack([centred, -centred]), 0) + 1e-12
    factorisation = NMF(count, max_iter=100, random_state=seed)
    with unconverged_is_fine():
        weights = factorisation.fit_transform(parts)
    return by_size((weights * np.linalg.norm(factorisation.components_, axis=1)).argmax(1))


def agreement(first: np.ndarray, second: np.ndarray) -> dict[str, float]:
    """Both are 1 for the same partition, and 0 on average for unrelated ones."""
    from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

    return {
        "adjusted_rand": adjusted_rand_score(first, second),
        "adjusted_mutual_information": adjusted_mutual_info_score(first, second),
    }
