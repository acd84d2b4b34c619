"""Image files → batches of pixels, decoded while the model works."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import TypeVar

import torch
from torch import Tensor

from conceptlens.data.dataset import Unusable
from conceptlens.data.image_file import ImageFile
from conceptlens.data.images import Size
from conceptlens.loce.fitting.plan import ImageJob
from conceptlens.models.batches import prefetch
from conceptlens.models.network import Network

Item = TypeVar("Item")
Batch = tuple[list[ImageJob], Tensor]


@dataclass(frozen=True)
class Loader:
    """Turns image files into a network's input."""

    network: Network
    keep_shape: bool = False

    def size_of(self, file: ImageFile) -> Size:
        return self.network.input_size(file.size) if self.keep_shape else self.network.size

    def pixels(self, file: ImageFile) -> Tensor:
        """A large JPEG is decoded smaller, but at least at twice the input's size, or LoCEs change."""
        size = self.size_of(file)
        read = file.read if self.network.channels == 3 else file.read_bands
        return self.network.resize(read((2 * size[0], 2 * size[1])), size)

    def by_size(self, jobs: Iterable[ImageJob]) -> list[ImageJob]:
        """A batch has one input size, so in this order the batches are full."""
        return sorted(jobs, key=lambda job: self.size_of(job.file))

    def batches(
        self,
        items: Iterable[Item],
        file_of: Callable[[Item], ImageFile],
        skip: Callable[[Item, Unusable], None] | None = None,
    ) -> Iterator[tuple[list[Item], Tensor]]:
        """In the items' order. One whose image cannot be decoded goes to `skip`, or else is an error."""

        def load(item: Item) -> tuple[Item, Tensor | Unusable]:
            try:
                return item, self.pixels(file_of(item))
            except Unusable as error:
                return item, error

        for loaded in prefetch(items, load, self.network.batch_size):
            good = []
            for item, result in loaded:
                if isinstance(result, Tensor):
                    good.append((item, result))
                elif skip:
                    skip(item, result)
                else:
                    raise result
            for _, same_size in groupby(good, lambda pair: pair[1].shape):
                batch, pixels = zip(*same_size, strict=True)
                yield list(batch), torch.stack(pixels)

    def jobs(
        self, jobs: Iterable[ImageJob], skip: Callable[[ImageJob, Unusable], None] | None = None
    ) -> Iterator[Batch]:
        return self.batches(jobs, lambda job: job.file, skip)
