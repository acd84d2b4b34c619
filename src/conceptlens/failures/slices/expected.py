"""The errors that concept and size predict. A slice has to fail more often than that."""

import numpy as np
import pandas as pd
from scipy import sparse

STRATUM = 100  # objects of a concept that are compared with each other, if it has twice as many or more
MOST_STRATA = 10


def expected_rates(failed: np.ndarray, concepts: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """A logistic model: a smooth curve in log area, with an offset and a shrunken slope for each concept."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import SplineTransformer

    if failed.all() or not failed.any():
        return failed.astype(float)
    size = log_size(areas)
    # Objects are pooled in steps of 5% in area, so the fit takes no longer for a million than for 50,000.
    table = pd.DataFrame({"concept": concepts, "size": np.round(size * 20) / 20, "failed": failed})
    grouped = table.groupby(["concept", "size", "failed"])
    cells = grouped.size().reset_index(name="weight")
    size = cells[["size"]].to_numpy()
    concept = sparse.csr_array((np.ones(len(cells)), (np.arange(len(cells)), cells["concept"])))
    curve = SplineTransformer(n_knots=6).fit(np.vstack([size, [[-1], [1]]])).transform(size)
    # The factors loosen scikit-learn's penalty on the curve and the offsets.
    features = sparse.hstack([3 * curve, 3 * concept, concept.multiply(size)], format="csr")
    model = LogisticRegression(solver="newton-cg").fit(features, cells["failed"], cells["weight"])
    return model.predict_proba(features)[grouped.ngroup(), 1]


def log_size(areas: np.ndarray) -> np.ndarray:
    """The logarithm of the area, less its mean."""
    size = np.log(np.maximum(areas, 1e-9))
    return size - size.mean()


def size_strata(concepts: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """Cuts each concept into equal parts by size, and numbers the parts."""
    by_concept = pd.Series(areas).groupby(concepts)
    counts = by_concept.transform("size").to_numpy()
    parts = np.clip(counts // STRATUM, 1, MOST_STRATA)
    part = (by_concept.rank(method="min").to_numpy() - 1) * parts // counts
    return pd.factorize(concepts * MOST_STRATA + part.astype(int))[0]
