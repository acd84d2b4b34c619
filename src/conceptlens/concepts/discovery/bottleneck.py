"""The network with a layer's grid replaced by what a few concepts say about it (Yeh et al. 2020).

For a position's activation a and unit concepts c₁…c_m:

    s_j = a·c_j if cos(a, c_j) > β, else 0        u = s / (Σ s + 0.001)        g(u) = W₂ relu(W₁ u + b)
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from conceptlens.concepts.discovery.task import HIDDEN, Task

GAIN = 0.1
RIDGE = 1e-3


def shares(scores: Tensor) -> Tensor:
    """u"""
    return scores / (scores.sum(-1, keepdim=True) + 0.001)


class Bottleneck(nn.Module):
    """Concepts and their decoder g, which starts as the least-squares reconstruction of the activations."""

    def __init__(self, task: Task, concepts: Tensor, threshold: float, seed: int = 0) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)
        count = len(concepts)
        self.threshold, self.pooled = threshold, task.pooled
        self.directions = nn.Parameter(normalize(concepts.detach().float(), dim=1))
        self.first = nn.Parameter(torch.randn(count, HIDDEN, generator=generator))
        self.bias = nn.Parameter(0.1 * torch.randn(HIDDEN, generator=generator))
        # Added to b for each concept that is withheld, so that g can tell "withheld" from "not in the image".
        self.withheld = nn.Parameter(torch.zeros(count, HIDDEN))
        self.to(task.device)
        # g works in units of the activations' spread, so that one learning rate suits every layer.
        self.centre = task.positions.mean(0)
        self.unit = GAIN * float((task.positions - self.centre).square().mean().sqrt().clamp_min(1e-12))
        self.second = nn.Parameter(task.positions.new_empty(HIDDEN, concepts.shape[1]))
        self.reconstruct(task.positions)

    @property
    def concepts(self) -> Tensor:
        return normalize(self.directions, dim=1)

    def read(self, activations: Tensor) -> tuple[Tensor, Tensor]:
        """The scores s and the cosines, both …×m, of activations …×C."""
        products = activations @ self.concepts.T
        cosines = products / torch.linalg.vector_norm(activations, dim=-1, keepdim=True).clamp_min(1e-12)
        return products * (cosines > self.threshold), cosines

    def decode(self, scores: Tensor, kept: Tensor | None = None) -> Tensor:
        """B×h×w×m scores → B×C×h×w grids. `kept` (B×m, boolean) says which concepts an image may use."""
        hidden = self._hidden(scores, None if kept is None else kept[:, None, None].float())
        if self.pooled:
            # W₂ is linear, so a head that averages gets the same logits from one product per image.
            hidden = hidden.mean((1, 2), keepdim=True)
        grids = self.centre + hidden @ (self.unit * self.second)
        return grids.expand(*scores.shape[:3], -1).permute(0, 3, 1, 2)

    @torch.no_grad()
    def reconstruct(self, positions: Tensor, kept: Tensor | None = None) -> None:
        """Sets W₂ so that g gives back these activations, each from the concepts in its row of `kept`."""
        hidden = self._hidden(self.read(positions)[0], None if kept is None else kept.to(positions))
        gram = (hidden.T @ hidden).cpu().double() + RIDGE * len(positions) * torch.eye(HIDDEN)
        target = (hidden.T @ (positions - self.centre)).cpu().double()
        self.second.copy_(torch.linalg.solve(gram, target) / self.unit)

    def _hidden(self, scores: Tensor, kept: Tensor | None = None) -> Tensor:
        bias: Tensor = self.bias
        if kept is not None:
            scores, bias = scores * kept, bias + (1 - kept) @ self.withheld
        return (shares(scores) @ self.first).add_(bias).relu_()
