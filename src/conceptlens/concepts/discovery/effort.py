"""How much work discovery does by default: less where the rest of the network is costly.

The cost is counted in operations, not timed, so that the same input gives the same result on every machine.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from conceptlens.concepts.discovery.task import HIDDEN, TEST_SHARE, Head, reads_only_the_mean

BUDGET = 5e12  # operations for one training, about a minute on a CPU core
PER_VALUE = 100  # what moving a value through memory costs, in operations
MEMORY = 2**31  # bytes of kept grids, at two a value


@dataclass(frozen=True)
class Effort:
    operations: float  # for one image to pass through decoder and head
    values: int  # in one grid

    @classmethod
    def of(cls, head: Head, grids: Tensor) -> "Effort":
        channels, height, width = grids.shape[1:]
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            head(grids[:1])
        decoded = 1 if reads_only_the_mean(head, grids) else height * width
        decoder = 2 * HIDDEN * channels * decoded + PER_VALUE * (HIDDEN + channels) * height * width
        return cls(counter.get_total_flops() + decoder, channels * height * width)

    def steps(self, batch_size: int) -> int:
        return _between(40, BUDGET / (2 * self.operations * batch_size), 300)

    def subsets(self, test_images: int) -> int:
        """For each test image, in ConceptSHAP. The most allowed is exact for 10 concepts."""
        return _between(1, BUDGET / (self.operations * test_images), 1024)

    @property
    def images(self) -> int:
        """As many as fit in memory, and as leave time for one pair of permutations of 30 concepts."""
        within_memory = _between(400, 4 * BUDGET / (self.operations * 60 * TEST_SHARE), 5000)
        return min(within_memory, MEMORY // (2 * self.values))


def _between(least: int, value: float, most: int) -> int:
    return min(max(int(value), least), most)
