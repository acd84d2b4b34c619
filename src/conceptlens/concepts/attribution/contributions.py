"""What each concept adds to an output, on plain arrays.

B images, K concepts, C channels, h×w cells. A cell holds `amount` units of a concept, and each unit adds the
concept's `direction` to the cell's activations. To first order, the output would fall without them by

    contribution = amount · (gradient · direction)
"""

import torch
from torch import Tensor


def amounts(grids: Tensor, filters: Tensor, biases: Tensor) -> Tensor:
    """B × K × h × w: max(0, filter · activation + bias)."""
    return (torch.einsum("bchw,kc->bkhw", grids, filters) + biases[:, None, None]).clamp_min(0)


def contributions(maps: Tensor, directions: Tensor, gradients: Tensor) -> Tensor:
    """B × K × h × w, from the concepts' amounts. The sum over the cells is a concept's attribution."""
    return maps * torch.einsum("bchw,kc->bkhw", gradients, directions)


def removal(maps: Tensor, directions: Tensor) -> Tensor:
    """B × C × h × w: what has to be added to the grids to take these amounts of the concepts out."""
    return -torch.einsum("bkhw,kc->bchw", maps, directions)
