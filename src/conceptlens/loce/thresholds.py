"""How well a map, once thresholded, matches a mask. Maps and masks are n × 100 × 100."""

import torch
from torch import Tensor

SHAPE = (100, 100)
BINS = 256
STATUSES = ("ok", "no overlap", "covers everything", "not finite")


def overlap(predicted: Tensor, cover: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Intersection and union with a soft mask."""
    predicted = predicted.to(cover.dtype)
    both = (predicted * cover).sum((-2, -1))
    return both, (predicted * weight).sum((-2, -1)) + cover.sum((-2, -1)) - both


def iou_curves(maps: Tensor, cover: Tensor, weight: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Each map's IoU at each of `thresholds(low, high)`, from a histogram and without a sort."""
    scale = (BINS / (high - low))[:, None]
    bins = (maps.flatten(1) - low[:, None]).mul_(scale).nan_to_num_(0).clamp_(0, BINS - 1).long()
    empty = maps.new_zeros(len(maps), BINS)
    both, predicted = (
        empty.scatter_add(1, bins, each.flatten(1)).flip(1).cumsum(1).flip(1) for each in (cover, weight)
    )
    return (both / (predicted + both[:, :1] - both))[:, 1:]


def thresholds(low: Tensor, high: Tensor) -> Tensor:
    return torch.lerp(low[:, None], high[:, None], torch.arange(1, BINS, device=low.device) / BINS)


def best_thresholds(curves: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Where a curve's top is flat, takes its middle, which leaves the widest margin."""
    top = curves >= curves.amax(1, keepdim=True)
    middle = (top.cumsum(1) * 2 >= top.sum(1, keepdim=True)).int().argmax(1, keepdim=True)
    return thresholds(low, high).gather(1, middle)[:, 0]


def fit_thresholds(maps: Tensor, cover: Tensor, weight: Tensor) -> Tensor:
    low, high = maps.amin((1, 2)), maps.amax((1, 2))
    flat = high - low <= 1e-5 * high.abs()  # such a map varies only by rounding, and finds nothing
    return torch.where(flat, high, best_thresholds(iou_curves(maps, cover, weight, low, high), low, high))


def judge(maps: Tensor, cover: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """The IoU of `maps > 0`, and the status as an index into `STATUSES`."""
    both, union = overlap(maps > 0, cover, weight)
    low = maps.amin((1, 2))
    status = torch.where(low.isfinite(), torch.where(low > 0, 2, (both == 0).long()), 3)
    return torch.where(status == 3, 0, both / union), status
