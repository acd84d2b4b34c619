"""The `paper` and `released` recipes: AdamW on a loss of p = σ(z), where z is the map v·A, resized.

Resizing is linear, so one map is resized in place of every channel, and the gradient is written out.
With c the mask and d = 1 − c (less what is void), the losses are

    paper           −mean[α·c·p + (1−α)·d·(1−p)]
    cross-entropy   −mean[α·c·log p + (1−α)·d·log(1−p)]
    dice            1 − 2·Σc·p / (Σ(c+d)·p + Σc)
"""

from collections.abc import Callable

import torch
from torch import Tensor

from conceptlens.loce.resample import area, bilinear, blurred
from conceptlens.loce.targets import Targets

STEPS, RATE, BETAS, EPSILON, DECAY = 50, 0.1, (0.9, 0.999), 1e-8, 0.01


class Loss:
    """The loss of a batch. Calling it gives each sample's gradient, n × C, at its vector."""

    def __init__(
        self, views: Tensor, targets: Targets, resolution: int, kind: str = "paper", released: bool = False
    ) -> None:
        self.kind, self.groups = kind, targets.by_image
        self.positions = targets.select(views, self.groups).flatten(1, 3)
        self.views, self.height, self.width = views.shape[1:4]
        self.rows = bilinear(self.height, resolution, views.device)
        self.columns = bilinear(self.width, resolution, views.device)

        cover, weight = targets.at((resolution, resolution), blurred if released else area)
        # Maps are laid out as rows × samples × views × columns: then each resize is one plain product.
        self.cover, self.weight = (each.transpose(0, 1)[:, :, None].contiguous() for each in (cover, weight))
        total = _sum(self.weight)
        alpha = 1 - _sum((self.cover > 0).float() if released else self.cover) / total
        self.inside = alpha * self.cover / (total * self.views)
        self.balance = (1 - alpha) * (self.weight - self.cover) / (total * self.views) - self.inside

    def __call__(self, vectors: Tensor) -> Tensor:
        maps = self.groups.unpack(self.groups.pack(vectors) @ self.positions.mT)
        maps = maps.view(-1, self.height, self.width).transpose(0, 1).reshape(self.height, -1)
        z = (self.rows @ maps).view(-1, self.width) @ self.columns.T
        slope = self._slope(z.view(len(self.rows), len(vectors), self.views, -1).sigmoid_())
        back = self.rows.T @ (slope.view_as(z) @ self.columns).view(len(self.rows), -1)
        back = back.view(self.height, -1, self.width).transpose(0, 1).reshape(len(vectors), -1)
        return self.groups.unpack(self.groups.pack(back) @ self.positions)

    def _slope(self, p: Tensor) -> Tensor:
        """The derivative by z."""
        if self.kind == "cross-entropy":
            return p * (self.balance + 2 * self.inside) - self.inside
        by_p = self.balance
        if self.kind == "dice":
            size = _sum(self.weight * p) + _sum(self.cover)
            by_p = 2 * (_sum(self.cover * p) * self.weight / size - self.cover) / (size * self.views)
        return torch.ops.aten.sigmoid_backward.grad_input(by_p, p, grad_input=p)  # by_p·p·(1−p), in one pass


def _sum(maps: Tensor) -> Tensor:
    return maps.sum((0, 3), keepdim=True)


def descend(gradient: Callable[[Tensor], Tensor], start: Tensor) -> Tensor:
    """`torch.optim.AdamW` with its defaults, without its cost per step and its seconds of import."""
    vectors = start.clone()
    first, second = torch.zeros_like(start), torch.zeros_like(start)
    for step in range(1, STEPS + 1):
        slope = gradient(vectors)
        first.lerp_(slope, 1 - BETAS[0])
        second.mul_(BETAS[1]).addcmul_(slope, slope, value=1 - BETAS[1])
        spread = (1 - BETAS[1] ** step) ** 0.5
        rate = RATE * spread / (1 - BETAS[0] ** step)
        vectors.mul_(1 - RATE * DECAY).addcdiv_(first, second.sqrt().add_(EPSILON * spread), value=-rate)
    return vectors
