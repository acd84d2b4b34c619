"""Net2Vec: one vector per concept, fitted with the `paper` loss over all of its samples."""

from collections.abc import Sequence

import torch
from torch import Tensor

from conceptlens.loce.descent import Loss, descend
from conceptlens.loce.segmenter import Examples, Segmenter
from conceptlens.loce.thresholds import SHAPE


def net2vec(batches: Sequence[Examples], concepts: int, support: Tensor | None = None) -> Segmenter:
    """`support` is concepts × C, with 1 for the channels that a vector may use."""
    losses = [Loss(batch.views, batch.targets, SHAPE[0]) for batch in batches]

    def gradient(vectors: Tensor) -> Tensor:
        total = torch.zeros_like(vectors)
        for batch, loss in zip(batches, losses, strict=True):
            total.index_add_(0, batch.concepts, loss(vectors[batch.concepts]))
        return total if support is None else total * support

    vectors = descend(gradient, batches[0].views.new_zeros(concepts, batches[0].views.shape[-1]))
    return Segmenter.of(vectors.split(1))


def sparse_net2vec(batches: Sequence[Examples], full: Segmenter, channels: int = 16) -> Segmenter:
    """Refits on the channels with the largest weights."""
    weights = full.filters[:, 0]
    kept = weights.abs().topk(min(channels, weights.shape[1])).indices
    return net2vec(batches, len(weights), torch.zeros_like(weights).scatter_(1, kept, 1))
