"""The masks that a batch of LoCEs is fitted to."""

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import lru_cache

import numpy as np
import torch
from scipy.sparse import coo_array
from torch import Tensor

from conceptlens.loce.resample import Resampler, Shape, area


class Mask:
    """A binary mask, kept as its outline, so that resizing costs nothing for the pixels inside and around it.

    `edges` count pixels down the columns, and the mask's value flips at each.
    """

    def __init__(self, edges: np.ndarray, size: Shape) -> None:
        self.size, edges = size, edges[edges < size[0] * size[1]]
        columns, rows = np.divmod(edges, size[0])
        runs_to_the_end = len(edges) % 2 == 1
        first = columns[0] if len(edges) else 0
        self.columns = slice(first, size[1] if runs_to_the_end else columns.max(initial=-1) + 1)
        spanned = np.arange(self.columns.start, self.columns.stop)
        begin_inside = spanned[np.searchsorted(columns, spanned) % 2 == 1]
        # Columns × rows: 1 where a column enters the mask, and −1 where it leaves it.
        steps = np.append(1.0 - 2 * (np.arange(len(edges)) % 2), np.ones(len(begin_inside)))
        where = np.append(columns, begin_inside) - first, np.append(rows, np.zeros_like(begin_inside))
        self.steps = coo_array((steps, where), (len(spanned), size[0]))

    @classmethod
    def of(cls, pixels: np.ndarray) -> "Mask":
        edges = np.flatnonzero(np.diff(pixels.T.ravel().astype(bool), prepend=False))
        return cls(edges, (pixels.shape[0], pixels.shape[1]))

    def resized(self, shape: Shape, device: torch.device, resampler: Resampler = area) -> Tensor:
        by_column = self.steps @ _from_row_on(resampler, self.size[0], shape[0])
        by_column[by_column < 1e-12] = 0  # rounding must not leave a trace where there is no mask
        columns = resampler(self.size[1], shape[1], device)[:, self.columns]
        return torch.from_numpy(by_column.T).float().to(device) @ columns.T


@lru_cache(64)
def _from_row_on(resampler: Resampler, length: int, new: int) -> np.ndarray:
    """length × new: a column that is 1 from each row on, resized."""
    matrix = resampler(length, new, torch.device("cpu")).double().numpy()
    return np.ascontiguousarray(matrix.T[::-1].cumsum(0)[::-1])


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
            padded[self.slots] = values
            values = padded
        return values.unflatten(0, self.shape)

    def unpack(self, values: Tensor) -> Tensor:
        return values.flatten(0, 1) if self.slots is None else values.flatten(0, 1)[self.slots]


class Targets:
    """For each sample: which image of the batch it is in, its mask, and the pixels that do not count.

    `kin` is the mask of all objects of the sample's concept in its image. A fit need not tell its object from
    those, so they do not count either. Samples share that mask, which keeps crowded images cheap.
    """

    def __init__(
        self,
        images: Sequence[int],
        masks: Sequence[Mask],
        voids: Sequence[Mask | None],
        device: torch.device,
        kin: Sequence[Mask | None] | None = None,
    ) -> None:
        self.images, self.masks, self.voids, self.device = images, masks, voids, device
        self.kin = kin or [None] * len(masks)
        self.by_image = Packing(images, device)
        self._covers: dict[tuple[Shape, Resampler], Tensor] = {}
        self._weights: dict[tuple[Shape, Resampler], Tensor] = {}

    def at(self, shape: Shape, resampler: Resampler = area) -> tuple[Tensor, Tensor]:
        """The share of each cell that the mask covers, and the share that counts. Both are n × shape."""
        cover = self.cover(shape, resampler)
        if (shape, resampler) not in self._weights:
            weight = self.not_void(shape, resampler)
            if any(self.kin):
                others = (self._shared(self.kin, shape, resampler) - cover).clamp_(min=0)
                weight = torch.maximum(weight - others, cover)
            self._weights[shape, resampler] = weight
        return cover, self._weights[shape, resampler]

    def cover(self, shape: Shape, resampler: Resampler = area) -> Tensor:
        if (shape, resampler) not in self._covers:
            resized = [mask.resized(shape, self.device, resampler) for mask in self.masks]
            self._covers[shape, resampler] = torch.stack(resized)
        return self._covers[shape, resampler]

    def not_void(self, shape: Shape, resampler: Resampler = area) -> Tensor:
        if not any(self.voids):
            return torch.ones(shape, device=self.device).expand(len(self.voids), *shape)
        return (1 - self._shared(self.voids, shape, resampler)).clamp_(min=0)

    def _shared(self, masks: Sequence[Mask | None], shape: Shape, resampler: Resampler) -> Tensor:
        """Resizes each different mask once. None stands for an empty one."""
        resized = {mask: mask.resized(shape, self.device, resampler) for mask in set(masks) if mask}
        empty = torch.zeros(shape, device=self.device)
        return torch.stack([resized[mask] if mask else empty for mask in masks])

    def keep_only(self, shape: Shape) -> None:
        """Frees the full-sized masks. From then on `at` answers for `shape` alone."""
        self.at(shape)
        self.masks, self.voids, self.kin = [], [], []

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
