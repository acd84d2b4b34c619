"""What the search for slices takes: one kind of error on n objects, as plain arrays."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from conceptlens.failures.slices.expected import expected_rates, size_strata
from conceptlens.stats.dependence import correlation_within


@dataclass(frozen=True)
class Cases:
    """Each array has an entry for each object. `concepts` and `groups` are numbered from 0."""

    failed: np.ndarray
    concepts: np.ndarray
    areas: np.ndarray
    groups: np.ndarray

    def __len__(self) -> int:
        return len(self.failed)

    @cached_property
    def expected(self) -> np.ndarray:
        """Each object's chance to fail, given only its concept and size."""
        return expected_rates(self.failed, self.concepts, self.areas)

    @cached_property
    def strata(self) -> np.ndarray:
        """Objects with the same number have one concept and a similar size."""
        return size_strata(self.concepts, self.areas)

    @cached_property
    def correlation(self) -> float:
        """How far the objects of one group fail together, from 0 to 1."""
        return correlation_within(self.failed - self.expected, self.groups)

    @cached_property
    def concept_in_group(self) -> np.ndarray:
        """Objects with the same number have one concept and one group."""
        return pd.factorize(self.groups.astype(np.int64) * (self.concepts.max() + 1) + self.concepts)[0]
