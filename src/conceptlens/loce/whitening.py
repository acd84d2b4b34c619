"""A layer's statistics: z = W(a − μ), with W = (Σ + τI)^(−1/2) and τ = trace(Σ)/C."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor


@dataclass(frozen=True)
class Whitening:
    mean: Tensor  # μ
    matrix: Tensor  # W

    @cached_property
    def inverse(self) -> Tensor:
        return torch.linalg.inv(self.matrix.cpu().double()).to(self.matrix)

    @cached_property
    def covariance(self) -> Tensor:
        """Σ + τI."""
        return self.inverse @ self.inverse

    @classmethod
    def joined(cls, parts: Sequence["Whitening"]) -> "Whitening":
        """Whitens stacked layers each on its own, so that none outweighs the others by its scale."""
        return cls(
            torch.cat([part.mean for part in parts]), torch.block_diag(*(part.matrix for part in parts))
        )


class Moments:
    """Gathers μ and Σ image by image, around each image's own mean so that float32 loses nothing."""

    def __init__(self) -> None:
        self.means: list[Tensor] = []
        self.within: Tensor | float = 0.0

    def add(self, grids: Tensor) -> None:
        for grid in grids:
            positions = grid.flatten(1).T
            mean = positions.mean(0)
            if mean.isfinite().all():
                centred = positions - mean
                self.within = self.within + centred.T @ centred / len(positions)
                self.means.append(mean)

    def whitening(self) -> Whitening:
        means = torch.stack(self.means).cpu().double()
        between = means - means.mean(0)
        covariance = (torch.as_tensor(self.within).cpu() + between.T @ between) / len(means)
        values, directions = torch.linalg.eigh(covariance)
        tau = values.mean().clamp(min=1e-20)
        matrix = directions * (values.clamp(min=0) + tau).rsqrt() @ directions.T
        return Whitening(means.mean(0).float(), matrix.float())
