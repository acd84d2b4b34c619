"""What is to be explained: a layer's grids, their labels, and the rest of the network.

Notation for this package: N images, B of them in a batch, C channels, h×w positions, m concepts.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from conceptlens.errors import ConceptLensError

Head = Callable[[Tensor], Tensor]  # B×C×h×w grids → B×classes logits; differentiable and frozen

HIDDEN = 500  # the width of the decoder g
VALIDATION_SHARE, TEST_SHARE = 0.15, 0.25
SAMPLED_POSITIONS = 4096


@dataclass(frozen=True)
class ImageSplit:
    """Rows that fit the concepts, rows that choose the settings, and rows that give every figure."""

    train: Tensor
    validation: Tensor
    test: Tensor


def split_rows(labels: Tensor, seed: int = 0, groups: np.ndarray | None = None) -> ImageSplit:
    """Splits every class in the same proportions, as nearly as it can without splitting `groups`."""
    groups = np.arange(len(labels)) if groups is None else groups
    _, first, member_of = np.unique(groups, return_index=True, return_inverse=True)
    rng = np.random.default_rng(seed)
    shuffled = rng.permutation(np.argsort(first))  # by the images' order, whatever the groups' numbers are
    order = shuffled[np.argsort(labels.numpy()[first][shuffled], kind="stable")]
    ranks = np.argsort(order)[member_of]
    rows = np.argsort(ranks, kind="stable")
    # Multiples of the golden ratio cover [0, 1) evenly along any run of groups, and so within every class.
    place = (rng.random() + ranks[rows] * (5**0.5 - 1) / 2) % 1
    test, held_out = place < TEST_SHARE, place < TEST_SHARE + VALIDATION_SHARE
    parts = rows[~held_out], rows[held_out & ~test], rows[test]
    if not all(map(len, parts)):
        raise ConceptLensError(
            f"The images are copies or neighbouring frames of only {len(first)} scenes, too few to hold some "
            "out. Add images of other scenes."
        )
    return ImageSplit(*map(torch.from_numpy, parts))


def to_logits(output: Tensor) -> Callable[[Tensor], Tensor]:
    """What turns outputs like this one into a logit for each class, from one logit or from probabilities."""
    if output.shape[1] == 1:
        return lambda output: pad(output, (1, 0))
    if (output >= 0).all() and (output.sum(1) - 1).abs().max() < 0.01:
        return lambda output: output.clamp_min(1e-30).log()
    return lambda output: output


@torch.no_grad()
def reads_only_the_mean(head: Head, grids: Tensor) -> bool:
    """Whether a grid's mean decides the logits, as it does after the last block of most CNNs."""
    whole, mean = head(grids), head(grids.mean((2, 3), keepdim=True).expand_as(grids))
    return bool((whole - mean).abs().max() <= 1e-4 * whole.std())


@dataclass(frozen=True)
class Task:
    """`grids` is N×C×h×w, of any float type, and `logits` are the model's own. Batches go to `device`."""

    grids: Tensor
    logits: Tensor
    labels: Tensor
    head: Head
    split: ImageSplit
    device: torch.device | str = "cpu"

    def activations(self, rows: Tensor) -> Tensor:
        """Some images' grids, as B×h×w×C."""
        return self.grids.permute(0, 2, 3, 1).index_select(0, rows).to(self.device).float()

    @property
    def batch_size(self) -> int:
        """Smaller for large grids, whose backward pass needs much memory."""
        channels, height, width = self.grids.shape[1:]
        return min(max(2**22 // (height * width * max(channels, HIDDEN)), 8), 64)

    @property
    def training_batch_size(self) -> int:
        """Smaller for few images, which every step would otherwise see all of."""
        return min(self.batch_size, max(len(self.split.train) // 6, 8), len(self.split.train))

    @cached_property
    def pooled(self) -> bool:
        return reads_only_the_mean(self.head, self.activations(self.split.train[:8]).permute(0, 3, 1, 2))

    @cached_property
    def positions(self) -> Tensor:
        """A fixed sample of the training images' activations, one a row."""
        generator = torch.Generator().manual_seed(0)
        images, rows, columns = (
            torch.randint(size, (SAMPLED_POSITIONS,), generator=generator)
            for size in (len(self.split.train), *self.grids.shape[2:])
        )
        return self.grids[self.split.train[images], :, rows, columns].to(self.device).float()
