"""Jobs → batches of pixels, decoded while the model works."""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor

from conceptlens.data.dataset import Unusable
from conceptlens.data.images import read_image
from conceptlens.models.batches import prefetch
from conceptlens.models.network import Network
from conceptlens.pipeline.plan import Job

Batch = tuple[list[Job], Tensor]


def stream(
    network: Network, jobs: Iterable[Job], skip: Callable[[Job, Unusable], None] | None = None
) -> Iterator[Batch]:
    """An image that cannot be decoded goes to `skip`, or is an error without one."""

    def load(job: Job) -> tuple[Job, Tensor | Unusable]:
        try:
            return job, network.resize(read_image(job.image.path, job.image.upright, network.size))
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
