"""The masks that a batch of LoCEs is fitted to."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np
import torch
from torch import Tensor

from conceptlens.loce.resample import Resampler, Shape, area


class Mask:
    """A binary mask, kept as its bounding box, so that resizing costs what the object covers."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.size = pixels.shape
        self.rows, self.columns = _span(pixels), _span(pixels.T)
        crop = pixels[self.rows, self.columns]
        # Decoded RLEs lie in memory by column.
        self.crop = torch.from_numpy(crop.T.astype(np.uint8, order="C")).T

    def resized(self, shape: Shape, device: torch.device, resampler: Resampler = area) -> Tensor:
        rows = resampler(self.size[0], shape[0], device)[:, self.rows]
        columns = resampler(self.size[1], shape[1], device)[:, self.columns]
        return rows @ self.crop.to(device).float() @ columns.T


def _span(pixels: np.ndarray) -> slice:
    """From the first row that is not empty to the last."""
    where = np.flatnonzero(pixels.any(1))
    return slice(where[0], where[-1] + 1) if len(where) else slice(0, 0)


class Packing:
    """Lays samples out as groups × places, padded with zeros, so that one batched product serves them all."""

    def __init__(self, keys: Sequence[Hashable], device: torch.device) -> None:
        first: dict[Hashable, int] = {}
        counts: Counter[Hashable] = Counter()
        places = []
        for sample, key in enumerate(keys):
            first.setdefault(key, sample)
            places.append(counts[key])
            counts[key] += 1
        self.first = list(first.values())  # a sample of each group
        self.shape = len(first), max(counts.values())
        number = {key: group for group, key in enumerate(first)}
        slots = [number[key] * self.shape[1] + place for key, place in zip(keys, places, strict=True)]
        self.slots = (
            None if slots == list(range(len(first) * self.shape[1])) else torch.tensor(slots).to(device)
        )

    def pack(self, values: Tensor) -> Tensor:
        if self.slots is not None:
            padded = values.new_zeros(self.shape[0] * self.shape[1], *values.shape[1:])
            values = padded.index_copy_(0, self.slots, values)
        return values.unflatten(0, self.shape)

    def unpack(self, values: Tensor) -> Tensor:
        return values.flatten(0, 1) if self.slots is None else values.flatten(0, 1)[self.slots]


class Targets:
    """For each sample: which image of the batch it is in, its mask, and the pixels that do not count."""

    def __init__(
        self, images: Sequence[int], masks: Sequence[Mask], voids: Sequence[Mask | None], device: torch.device
    ) -> None:
        self.images, self.masks, self.voids, self.device = images, masks, voids, device
        self.by_image = Packing(images, device)
        self._resized: dict[tuple[Shape, Resampler], tuple[Tensor, Tensor]] = {}

    def at(self, shape: Shape, resampler: Resampler = area) -> tuple[Tensor, Tensor]:
        """The share of each cell that the mask covers, and the share that is not void. Both are n × shape."""
        if (shape, resampler) not in self._resized:
            cover = torch.stack([mask.resized(shape, self.device, resampler) for mask in self.masks])
            whole = torch.ones(shape, device=self.device)
            counted = {
                void: (1 - void.resized(shape, self.device, resampler)).clamp_(min=0)
                for void in set(self.voids)
                if void is not None
            }
            weights = [whole if void is None else counted[void] for void in self.voids]
            self._resized[shape, resampler] = (
                cover,
                torch.stack(weights) if counted else whole.expand_as(cover),
            )
        return self._resized[shape, resampler]

    def keep_only(self, shape: Shape) -> None:
        """Frees the full-sized masks. From then on `at` answers for `shape` alone."""
        self.at(shape)
        self.masks, self.voids = [], []

    def select(self, grids: Tensor, groups: Packing) -> Tensor:
        """Each group's image."""
        wanted = [self.images[sample] for sample in groups.first]
        return grids if wanted == list(range(len(grids))) else grids[wanted]


def as_views(grids: Tensor, views: int = 1) -> Tensor:
    return grids.permute(0, 2, 3, 1).contiguous().unflatten(0, (-1, views))


def project(views: Tensor, targets: Targets, filters: Tensor) -> Tensor:
    """Each sample's M filters applied to its image: n × M × C → n × M × V × h × w."""
    groups = targets.by_image
    maps = groups.pack(filters).flatten(1, 2) @ targets.select(views, groups).flatten(1, 3).mT
    return groups.unpack(maps.unflatten(1, (-1, filters.shape[1]))).unflatten(2, views.shape[1:4])
