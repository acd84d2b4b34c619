"""Which of many paired measures fell? One permutation test for all of them.

If two models are equally good, each group of images could as well have had their results the other way
round. Swapping them flips the sign of that group's differences. Each measure's sum is compared with the
lowest sum of any measure under random flips (Westfall and Young's step-down maximum). That corrects for
their number, and costs nothing for measures that did not move or that move together.
"""

import numpy as np

FLIPS = 9999
OWN_VARIANCE = 0.2  # the weight of a measure's own sum of squares in its scale


def p_values_of_falls(differences: np.ndarray, usual_variances: np.ndarray, seed: int = 0) -> np.ndarray:
    """One-sided, corrected p-values.

    Args:
        differences: groups × measures, new less old.
        usual_variances: The sum of squares that each measure would have if it moved as much as its like do.
            Sums are scaled mostly by this, so the test looks hardest where unusually much has changed. It
            must not depend on the differences' signs.
    """
    scales = np.sqrt(OWN_VARIANCE * (differences**2).sum(0) + (1 - OWN_VARIANCE) * usual_variances)
    falls = -differences / np.where(scales > 0, scales, 1)
    observed = falls.sum(0)
    order = np.argsort(observed, kind="stable")
    signs = np.random.default_rng(seed).integers(0, 2, (FLIPS, len(falls)), np.int8) * 2.0 - 1
    # Each measure competes with itself and with those that fell less.
    largest = np.maximum.accumulate(signs @ falls[:, order], axis=1)
    p_values = (1 + (largest >= observed[order] - 1e-9).sum(0)) / (1 + FLIPS)
    result = np.empty(len(order))
    result[order] = np.maximum.accumulate(p_values[::-1])[::-1]
    return result
