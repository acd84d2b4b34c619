"""Where in the image the values of a tensor sit.

A place is the complex number y + x·i, in pixels of the input, so that one tensor operation moves both
coordinates. Padding, class tokens and values pooled over the whole image have no place: NaN.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

NOWHERE = complex("nan+nanj")


@dataclass(frozen=True)
class Reach:
    """The box of pixels that a value depends on, relative to its place."""

    low: complex = -0.5 - 0.5j
    high: complex = 0.5 + 0.5j
    #: Attention or pooling also lets in pixels from outside the box.
    distant: bool = False

    def widened(self, by: complex, shift: complex = 0) -> Reach:
        by = complex(abs(by.real), abs(by.imag))
        return Reach(self.low - by + shift, self.high + by + shift, self.distant)

    def __or__(self, other: Reach) -> Reach:
        low = complex(min(self.low.real, other.low.real), min(self.low.imag, other.low.imag))
        high = complex(max(self.high.real, other.high.real), max(self.high.imag, other.high.imag))
        return Reach(low, high, self.distant or other.distant)


@dataclass(frozen=True)
class Origin:
    """What is known of a tensor that depends on the image."""

    #: Broadcasts to the tensor. None after an operation whose effect on places is not known.
    places: Tensor | None
    reach: Reach = Reach()

    @property
    def detail(self) -> int:
        return 0 if self.places is None else self.places.numel()

    def distant(self) -> Origin:
        return Origin(self.places, replace(self.reach, distant=True))


LOST = Origin(None, Reach(distant=True))


def pooled(dimensions: int) -> Origin:
    return Origin(torch.full((1,) * dimensions, NOWHERE), LOST.reach)


@dataclass(frozen=True)
class Lattice:
    """Evenly spaced places: cell (i, j) sits at `first + i·down + j·right`."""

    first: complex
    down: complex
    right: complex

    def at(self, row: float, column: float) -> complex:
        return self.first + row * self.down + column * self.right

    def places(self, height: int, width: int) -> Tensor:
        rows, columns = torch.arange(height, device="cpu"), torch.arange(width, device="cpu")
        return (self.first + rows[:, None] * self.down + columns * self.right).to(torch.complex64)

    @staticmethod
    def spanning(size: Sequence[float], height: int, width: int) -> Lattice:
        down, right = size[0] / height, 1j * size[1] / width
        return Lattice((down + right) / 2, down, right)

    @staticmethod
    def through(places: Tensor, size: Sequence[int]) -> Lattice | None:
        """The lattice that a 2-D array of places lies on, continued through padding, if there is one."""
        known = ~places.isnan()
        if not known.any():
            return None
        top, bottom = known.any(1).nonzero()[[0, -1], 0].tolist()
        left, end = known.any(0).nonzero()[[0, -1], 0].tolist()
        corner = complex(places[top, left])
        down = (complex(places[bottom, left]) - corner) / (bottom - top) if bottom > top else size[0]
        right = (complex(places[top, end]) - corner) / (end - left) if end > left else size[1] * 1j
        lattice = Lattice(corner - top * down - left * right, down, right)
        error = (lattice.places(*places.shape) - places).masked_fill(~known, 0)
        return lattice if torch.view_as_real(error).abs().max() < 0.75 * max(abs(down), abs(right)) else None


def compact(places: Tensor) -> Tensor:
    """Shrinks each axis along which places do not change, such as the channels, to length one."""
    bits = places.view(torch.int64)  # NaN equals NaN
    for axis in sorted(range(bits.ndim), key=bits.stride):
        if bits.shape[axis] > 1:
            first = bits.narrow(axis, 0, 1)
            if bits.stride(axis) == 0 or torch.equal(bits, first.expand_as(bits)):
                bits = first
    return bits.clone(memory_format=torch.contiguous_format).view(torch.complex64)


def averaged(origin: Origin, axes: Iterable[int]) -> Origin:
    """The origin of a sum over `axes`, which keep length one."""
    places = origin.places
    if places is None or not (axes := [axis for axis in axes if places.ndim and places.shape[axis] > 1]):
        return origin
    known = ~places.isnan()
    mean = places.masked_fill(~known, 0).sum(axes, keepdim=True) / known.sum(axes, keepdim=True)
    if mean.numel() == 1:
        return pooled(places.ndim)
    spread = torch.view_as_real((places - mean).masked_fill(~known, 0)).reshape(-1, 2).abs().amax(0)
    return Origin(compact(mean), origin.reach.widened(complex(*spread.tolist())))


def joint_reach(origins: Sequence[Origin]) -> Reach:
    reach = origins[0].reach
    for origin in origins[1:]:
        reach |= origin.reach
    return reach


def combined(origins: Sequence[Origin], dimensions: int) -> Origin:
    """The origin of an element-wise result: the places of the operand that is placed most exactly."""
    best = max(origins, key=lambda each: (each.detail, -abs(each.reach.high - each.reach.low)))
    if best.places is None or (best.detail == 1 and any(each.places is None for each in origins)):
        return LOST
    return Origin(best.places[(None,) * (dimensions - best.places.ndim)], joint_reach(origins))
