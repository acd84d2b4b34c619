"""Jobs → batches of pixels, decoded while the model works."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import torch
from torch import Tensor

from conceptlens.data.dataset import Unusable
from conceptlens.data.images import read_image
from conceptlens.loce.fitting.plan import Job
from conceptlens.models.batches import prefetch
from conceptlens.models.network import Network

Batch = tuple[list[Job], Tensor]


def input_pixels(network: Network, path: Path | str, upright: bool = True) -> Tensor:
    """A large JPEG is decoded smaller, but at twice the input's size or more: below that, LoCEs change."""
    return network.resize(read_image(path, upright, (2 * network.size[0], 2 * network.size[1])))


def stream(
    network: Network, jobs: Iterable[Job], skip: Callable[[Job, Unusable], None] | None = None
) -> Iterator[Batch]:
    """An image that cannot be decoded goes to `skip`, or is an error without one."""

    def load(job: Job) -> tuple[Job, Tensor | Unusable]:
        try:
            return job, input_pixels(network, job.image.path, job.image.upright)
        except Unusable as error:
            return job, error

    for loaded in prefetch(jobs, load, network.batch_size):
        good, pixels = [], []
        for job, result in loaded:
            if isinstance(result, Tensor):
                good.append(job)
                pixels.append(result)
            elif skip:
                skip(job, result)
            else:
                raise result
        if good:
            yield good, torch.stack(pixels)
