"""Concept vectors applied to images that they were not fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from conceptlens.loce import thresholds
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
    def of(cls, filters: Sequence[Tensor]) -> "Segmenter":
        """From each concept's filters, not yet calibrated."""
        most = max(map(len, filters))
        padded = torch.stack([torch.cat([own, own[:1].expand(most - len(own), -1)]) for own in filters])
        return cls(padded, padded.new_zeros(padded.shape[:2]), padded.new_zeros(len(padded)))

    def every_map(self, views: Tensor) -> Tensor:
        """B × K × M × h × w."""
        return torch.einsum("bhwc,kmc->bkmhw", views[:, 0], self.filters) + self.offsets[..., None, None]

    def own_maps(self, batch: Examples) -> Tensor:
        """The maps of each sample's own concept: n × M × h × w."""
        maps = project(batch.views, batch.targets, self.filters[batch.concepts])[:, :, 0]
        return maps + self.offsets[batch.concepts][..., None, None]

    def calibrated(self, batches: Sequence[Examples]) -> "Segmenter":
        """Shifts every map to a mean of 0, and gives each concept the share with its best mean IoU."""
        cells = sum(batch.views[..., 0].numel() for batch in batches)
        mean = torch.stack([batch.views.flatten(0, 3).sum(0) for batch in batches]).sum(0) / cells
        centred = replace(self, offsets=-self.filters @ mean)
        curves = self.shares.new_zeros(len(self.shares), thresholds.BINS - 1)
        for batch in batches:
            maps = resize(relative(centred.own_maps(batch).amax(1)), thresholds.SHAPE)
            ones = maps.new_ones(len(maps))
            found = thresholds.iou_curves(maps, *batch.targets.at(thresholds.SHAPE), -ones, ones)
            curves.index_add_(0, batch.concepts, found)
        ones = torch.ones_like(self.shares)
        return replace(centred, shares=thresholds.best_thresholds(curves, -ones, ones))

    def overlaps(self, batch: Examples, oracle: bool = False) -> Tensor:
        """Intersection and union, n × 2. The oracle may also take the one vector that matches best."""
        maps = self.own_maps(batch)
        maps = torch.cat([maps.amax(1, keepdim=True), maps], 1) if oracle else maps.amax(1, keepdim=True)
        masks = resize(relative(maps), thresholds.SHAPE) > self.shares[batch.concepts][:, None, None, None]
        cover, weight = batch.targets.at(thresholds.SHAPE)
        both, union = thresholds.overlap(masks, cover[:, None], weight[:, None])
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
