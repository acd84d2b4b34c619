"""Does a slice of objects fail more often than the other objects of the same concepts?

Objects of one image tend to fail together, so n of them say less than n independent ones would. With ρ the
correlation of failures within an image, and m the objects per image, a group counts as

    n / (1 + ρ·(Σm² / n − 1))

objects, in its interval and in the test. The test is Fisher's, one-sided and stratified by concept.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd
from scipy import sparse


@dataclass(frozen=True)
class SliceRate:
    rate: float
    effective: float  # the number of independent objects that the slice is worth
    others: float  # the rate on its concepts' other objects, weighted to the slice's mix of concepts
    p_value: float


class Failures:
    """One kind of failure. `failed`, `concepts` and `images` (both codes) have an entry per object."""

    def __init__(self, failed: np.ndarray, concepts: np.ndarray, images: np.ndarray) -> None:
        self.failed, self.concepts, self.images = failed, concepts, images
        self.members = pd.Series(concepts).groupby(concepts).indices
        moments = {concept: self._moments(objects) for concept, objects in self.members.items()}
        # A concept's own estimate rests on few images, so it may raise the shared one but not lower it.
        shared = _correlation(*np.sum(list(moments.values()), axis=0))
        self.correlation = {concept: max(shared, _correlation(*each)) for concept, each in moments.items()}

    def test(self, objects: np.ndarray) -> SliceRate:
        """`objects` are positions. Each of their concepts must have other objects too."""
        from scipy.stats import hypergeom

        effective, others, observed, chances = 0.0, 0.0, 0, []
        for concept in np.unique(self.concepts[objects]):
            members = self.members[concept]
            inside = np.isin(members, objects)
            (n, rate), (m, other_rate) = (self._group(members[part], concept) for part in (inside, ~inside))
            effective += n
            others += other_rate * inside.sum() / len(objects)
            n, m = round(n), round(m)
            failures = round(n * rate)
            observed += failures
            total = failures + round(m * other_rate)
            chances.append(np.exp(hypergeom.logpmf(np.arange(n + 1), n + m, total, n)))
        p_value = min(1.0, reduce(np.convolve, chances)[observed:].sum())
        return SliceRate(float(self.failed[objects].mean()), effective, float(others), float(p_value))

    def _group(self, objects: np.ndarray, concept: int) -> tuple[float, float]:
        """The effective number of objects, and their failure rate."""
        sizes = np.unique(self.images[objects], return_counts=True)[1]
        inflation = 1 + self.correlation[concept] * (sizes @ sizes / len(objects) - 1)
        return float(len(objects) / inflation), float(self.failed[objects].mean())

    def _moments(self, objects: np.ndarray) -> tuple[float, float]:
        """The sum of residual products over pairs in one image, and what it would be for ρ = 1."""
        residuals = self.failed[objects] - self.failed[objects].mean()
        _, image, sizes = np.unique(self.images[objects], return_inverse=True, return_counts=True)
        sums = np.bincount(image, residuals)
        return sums @ sums - residuals @ residuals, sizes @ (sizes - 1) * residuals.var()


def _correlation(products: float, ceiling: float) -> float:
    return float(np.clip(products / ceiling, 0, 1)) if ceiling > 0 else 0.0


def chance_by_size(failed: np.ndarray, areas: np.ndarray, concepts: np.ndarray) -> np.ndarray:
    """Each object's chance to fail, given only its concept and its size.

    A logistic model: one smooth curve in log area, with an offset and a shrunken slope for each concept.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import SplineTransformer

    if failed.all() or not failed.any():
        return failed.astype(float)
    size = np.log(np.maximum(areas, 1e-9))
    # Objects are pooled in steps of 5% in area, so the fit takes no longer for a million than for 50,000.
    table = pd.DataFrame({"concept": concepts, "size": np.round((size - size.mean()) * 20) / 20, "y": failed})
    grouped = table.groupby(["concept", "size", "y"])
    cells = grouped.size().reset_index(name="weight")
    size = cells[["size"]].to_numpy()
    concept = sparse.csr_array((np.ones(len(cells)), (np.arange(len(cells)), cells["concept"])))
    curve = SplineTransformer(n_knots=4).fit(np.vstack([size, [[-1], [1]]])).transform(size)
    features = sparse.hstack([3 * curve, 3 * concept, concept.multiply(size)], format="csr")
    model = LogisticRegression(solver="newton-cg").fit(features, cells["y"], cells["weight"])
    return model.predict_proba(features)[grouped.ngroup(), 1]
