"""NetDissect: each concept's best single channel, on where it is in the top 0.5% of its activations."""

from collections.abc import Sequence

import torch

from conceptlens.loce.resample import resize
from conceptlens.loce.segmenter import Examples, Segmenter
from conceptlens.loce.thresholds import SHAPE

TOP = 0.005


def netdissect(batches: Sequence[Examples], concepts: int) -> Segmenter:
    channels = batches[0].views.shape[-1]
    count = max(1, round(TOP * sum(batch.views[..., 0].numel() for batch in batches)))
    top = batches[0].views.new_empty(channels, 0)
    for batch in batches:
        seen = torch.cat([top, batch.views.flatten(0, 3).T], 1)
        top = seen.topk(min(count, seen.shape[1]), sorted=False).values
    thresholds = top.amin(1)

    both, union = top.new_zeros(2, concepts, channels)
    for batch in batches:
        cover, weight = (each.flatten(1) for each in batch.targets.at(SHAPE))
        images = torch.tensor(batch.targets.images, device=top.device)
        for image, view in enumerate(batch.views[:, 0]):
            here = images == image
            on = resize((view - thresholds).permute(2, 0, 1).contiguous(), SHAPE).gt_(0).flatten(1).T
            inside = cover[here] @ on
            both.index_add_(0, batch.concepts[here], inside)
            union.index_add_(0, batch.concepts[here], weight[here] @ on + cover[here].sum(1, True) - inside)
    best = (both / union).nan_to_num(0).argmax(1)
    filters = torch.eye(channels, device=top.device)[best, None]
    return Segmenter(filters, -thresholds[best, None], top.new_zeros(concepts))
