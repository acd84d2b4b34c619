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


def regressed(cells: Tensor, filters: Tensor) -> tuple[Tensor, Tensor]:
    """Biases and directions for bare filters, from n × C cells.

    A filter says how to read a concept, and is not what the concept adds to a cell (Haufe et al. 2014). So an
    amount is how far a cell lies above the mean cell, and the direction is the slope of the cells on it.
    """
    biases = -filters @ cells.mean(0)
    found = (cells @ filters.T + biases).clamp_min(0)
    found = found - found.mean(0)
    return biases, found.T @ cells / found.square().sum(0).clamp_min(1e-30)[:, None]
