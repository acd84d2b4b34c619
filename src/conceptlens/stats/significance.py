"""The one policy on significance.

1. A statement needs `ENOUGH` independent units behind it.
2. Its p-value is corrected for everything of its kind that was looked at, such as all pairs of concepts.
3. The corrected p-value must be below the level for what is at stake:

| Level | For | Because |
|---|---|---|
| `ANSWER` | The answer to a question that the user asked, and a name or trait | It is the usual 5% |
| `SEARCH` | What a report searches for unasked | Several such searches share one report |
| `PREMISE` | Whether a layer has learned the concepts at all | Every finding about the layer rests on it |
"""

import numpy as np
from numpy.typing import ArrayLike

ENOUGH = 10
ANSWER, SEARCH, PREMISE = 0.05, 0.02, 0.01


def significant(p_value: ArrayLike, level: float, tests: float = 1) -> np.ndarray:
    """Whether each p-value is below the level after Bonferroni's correction for the number of tests."""
    return np.asarray(p_value) * tests < level


def holm(p_values: np.ndarray) -> np.ndarray:
    """Corrects p-values for their number: all that are under a level then hold together at that level."""
    order = np.argsort(p_values, kind="stable")
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)
