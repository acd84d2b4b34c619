"""Resizing as matrices. It is linear and separable, so `rows @ image @ columns.T` resizes an image."""

from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Tensor

Shape = tuple[int, int]
Resampler = Callable[[int, int, torch.device], Tensor]  # (length, new length) → new length × length


@lru_cache(256)
def area(length: int, new: int, device: torch.device) -> Tensor:
    """Each new cell is the mean of what it covers."""
    edges = torch.arange(new + 1)[:, None] * length
    starts = torch.arange(length) * new
    covered = torch.minimum(edges[1:], starts + new) - torch.maximum(edges[:-1], starts)
    return (covered.clamp(min=0) / length).to(device)


@lru_cache(256)
def bilinear(length: int, new: int, device: torch.device) -> Tensor:
    """As `interpolate(mode="bilinear", align_corners=False)`."""
    source = ((torch.arange(new, dtype=torch.float64) + 0.5) * length / new - 0.5).clamp(0, length - 1)
    return (1 - (source[:, None] - torch.arange(length)).abs()).clamp(min=0).float().to(device)


@lru_cache(256)
def blurred(length: int, new: int, device: torch.device) -> Tensor:
    """A Gaussian blur with σ = (scale − 1)/2, cut at 4σ and mirrored at the edges, then `bilinear`."""
    plain = bilinear(length, new, torch.device("cpu"))
    sigma = (length / new - 1) / 2
    radius = int(4 * sigma + 0.5)
    if radius <= 0:
        return plain.to(device)
    offsets = torch.arange(-radius, radius + 1)
    matrix = torch.zeros(new, length)
    for offset, weight in zip(offsets, torch.softmax(-0.5 * (offsets / sigma) ** 2, 0), strict=True):
        source = (torch.arange(length) + offset).abs()
        matrix.index_add_(1, (length - 1 - (length - 1 - source).abs()).abs(), plain, alpha=float(weight))
    return matrix.to(device)


def resize(maps: Tensor, shape: Shape) -> Tensor:
    """Resizes the last two axes bilinearly."""
    rows, columns = (bilinear(old, new, maps.device) for old, new in zip(maps.shape[-2:], shape, strict=True))
    return rows @ maps @ columns.T
