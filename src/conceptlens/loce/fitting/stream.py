"""Image files → batches of pixels, decoded while the model works."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import torch
from torch import Tensor

from conceptlens.data.dataset import Unusable
from conceptlens.data.image_file import ImageFile
from conceptlens.loce.fitting.plan import ImageJob
from conceptlens.models.batches import prefetch
from conceptlens.models.network import Network

Item = TypeVar("Item")
Batch = tuple[list[ImageJob], Tensor]


def input_pixels(network: Network, file: ImageFile) -> Tensor:
    """A large JPEG is decoded smaller, but at twice the input's size or more: below that, LoCEs change."""
    return network.resize(file.read((2 * network.size[0], 2 * network.size[1])))


def batches(
    network: Network,
    items: Iterable[Item],
    file_of: Callable[[Item], ImageFile],
    skip: Callable[[Item, Unusable], None] | None = None,
) -> Iterator[tuple[list[Item], Tensor]]:
    """An item whose image cannot be decoded goes to `skip`, or is an error without one."""

    def load(item: Item) -> tuple[Item, Tensor | Unusable]:
        try:
            return item, input_pixels(network, file_of(item))
        except Unusable as error:
            return item, error

    for loaded in prefetch(items, load, network.batch_size):
        good, pixels = [], []
        for item, result in loaded:
            if isinstance(result, Tensor):
                good.append(item)
                pixels.append(result)
            elif skip:
                skip(item, result)
            else:
                raise result
        if good:
            yield good, torch.stack(pixels)


def stream(
    network: Network, jobs: Iterable[ImageJob], skip: Callable[[ImageJob, Unusable], None] | None = None
) -> Iterator[Batch]:
    return batches(network, jobs, lambda job: job.file, skip)
