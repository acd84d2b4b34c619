"""Concept vectors applied to images that they were not fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from conceptlens.loce import reading
from conceptlens.loce.resample import resize
from conceptlens.loce.targets import Targets, project


@dataclass(frozen=True)
class Examples:
    """A batch of images with their samples."""

    views: Tensor
    targets: Targets
    concepts: Tensor  # each sample's concept, as a number


@dataclass(frozen=True)
class Segmenter:
    """M vectors for each of K concepts.

    A concept's map is the maximum of its vectors' maps, and its mask is where that exceeds a share of its own
    peak. A fixed threshold does worse for every method, because small objects give weaker maps.
    """

    filters: Tensor  # K × M × C. A concept with fewer vectors repeats its first.
    offsets: Tensor  # K × M
    shares: Tensor  # K

    @classmethod
    def of(cls, vectors: Sequence[tuple[Tensor, Tensor]]) -> "Segmenter":
        """From each concept's filters and offsets."""
        most = max(len(offsets) for _, offsets in vectors)
        rows = [[*range(len(offsets))] + [0] * (most - len(offsets)) for _, offsets in vectors]
        filters, offsets = zip(*((f[r], o[r]) for (f, o), r in zip(vectors, rows, strict=True)), strict=True)
        return cls(torch.stack(filters), torch.stack(offsets), offsets[0].new_zeros(len(offsets)))

    def every_map(self, views: Tensor) -> Tensor:
        """B × K × M × h × w."""
        return torch.einsum("bhwc,kmc->bkmhw", views[:, 0], self.filters) + self.offsets[..., None, None]

    def own_maps(self, batch: Examples) -> Tensor:
        """The maps of each sample's own concept: n × M × h × w."""
        maps = project(batch.views, batch.targets, self.filters[batch.concepts])[:, :, 0]
        return maps + self.offsets[batch.concepts][..., None, None]

    def calibrated(self, batches: Sequence[Examples]) -> "Segmenter":
        """Gives each concept the share with the best mean IoU on its samples."""
        curves = self.shares.new_zeros(len(self.shares), reading.BINS - 1)
        for batch in batches:
            maps = resize(relative(self.own_maps(batch).amax(1)), reading.SHAPE)
            ones = maps.new_ones(len(maps))
            found = reading.iou_curves(maps, *batch.targets.at(reading.SHAPE), -ones, ones)
            curves.index_add_(0, batch.concepts, found)
        ones = torch.ones_like(self.shares)
        return replace(self, shares=reading.best_thresholds(curves, -ones, ones))

    def overlaps(self, batch: Examples, oracle: bool = False) -> Tensor:
        """Intersection and union, n × 2. The oracle may also take the one vector that matches best."""
        maps = self.own_maps(batch)
        maps = torch.cat([maps.amax(1, keepdim=True), maps], 1) if oracle else maps.amax(1, keepdim=True)
        masks = resize(relative(maps), reading.SHAPE) > self.shares[batch.concepts][:, None, None, None]
        cover, weight = batch.targets.at(reading.SHAPE)
        both, union = reading.overlap(masks, cover[:, None], weight[:, None])
        best = (both / union).argmax(1, keepdim=True)
        return torch.cat([both.gather(1, best), union.gather(1, best)], 1)


def relative(maps: Tensor) -> Tensor:
    """Each map as a share of its peak. One without a positive value falls far below any threshold."""
    return maps / maps.amax((-2, -1), keepdim=True).clamp(min=1e-6)


def presence_gates(peaks: Tensor, present: Tensor) -> Tensor:
    """For each concept, the peak that its map must pass for the concept to count as present.

    Both arguments are images × K. The gate has the best F1 on these images, lies midway between two of their
    peaks, and is at least 0.
    """
    ranked, order = peaks.sort(0, descending=True)
    hits = present.gather(0, order).cumsum(0)
    flagged = torch.arange(1, len(peaks) + 1, device=peaks.device)[:, None]
    last = (hits / (flagged + hits[-1])).argmax(0, keepdim=True)
    below = torch.cat([ranked[1:], torch.zeros_like(ranked[:1])]).clamp(min=0)
    return ((ranked.gather(0, last) + below.gather(0, last))[0] / 2).clamp(min=0)
