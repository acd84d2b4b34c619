"""Where in the image the values of a tensor sit, and which pixels they depend on.

A position is the complex number y + x·i, in pixels of the input, so that one tensor operation moves both
coordinates. Padding, class tokens and values pooled over the whole image have no position, written NaN.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

NO_POSITION = complex("nan+nanj")
#: Positions count as evenly spaced if none is further from its lattice point than this many cells.
_LATTICE_TOLERANCE = 0.75


@dataclass(frozen=True)
class ReceptiveField:
    """The box of pixels that a value depends on, relative to its position. The default is one pixel."""

    #: The top left and the bottom right corner.
    low: complex = -0.5 - 0.5j
    high: complex = 0.5 + 0.5j
    #: Whether attention or global pooling also lets in pixels from outside the box.
    is_global: bool = False

    def widened(self, by: complex, shift: complex = 0) -> ReceptiveField:
        margin = complex(abs(by.real), abs(by.imag))
        return ReceptiveField(self.low - margin + shift, self.high + margin + shift, self.is_global)

    def __or__(self, other: ReceptiveField) -> ReceptiveField:
        """The smallest box around both."""
        low = complex(min(self.low.real, other.low.real), min(self.low.imag, other.low.imag))
        high = complex(max(self.high.real, other.high.real), max(self.high.imag, other.high.imag))
        return ReceptiveField(low, high, self.is_global or other.is_global)


@dataclass(frozen=True)
class Trace:
    """What the tracer knows of a tensor that depends on the image."""

    #: The position of each value, in a shape that broadcasts to the tensor's. None after an operator
    #: whose effect on positions is not known.
    positions: Tensor | None
    field: ReceptiveField = ReceptiveField()

    @property
    def position_count(self) -> int:
        """0 if the positions are unknown, 1 for a pooled vector, and height × width for a feature map."""
        return 0 if self.positions is None else self.positions.numel()

    def made_global(self) -> Trace:
        """The same positions, for values that now depend on the whole image."""
        return Trace(self.positions, replace(self.field, is_global=True))


UNKNOWN = Trace(None, ReceptiveField(is_global=True))


def pooled(dimensions: int) -> Trace:
    """The trace of a tensor whose values stand for the whole image."""
    return Trace(torch.full((1,) * dimensions, NO_POSITION), UNKNOWN.field)


@dataclass(frozen=True)
class Lattice:
    """Evenly spaced positions: cell (i, j) sits at `first + i·down + j·right`."""

    first: complex
    down: complex
    right: complex

    def at(self, row: float, column: float) -> complex:
        return self.first + row * self.down + column * self.right

    def positions(self, height: int, width: int) -> Tensor:
        rows, columns = torch.arange(height, device="cpu"), torch.arange(width, device="cpu")
        return (self.first + rows[:, None] * self.down + columns * self.right).to(torch.complex64)

    @staticmethod
    def spanning(size: Sequence[float], height: int, width: int) -> Lattice:
        """The centres of height × width cells that tile an image of `size`."""
        down, right = size[0] / height, 1j * size[1] / width
        return Lattice((down + right) / 2, down, right)

    @staticmethod
    def through(positions: Tensor, size: Sequence[int]) -> Lattice | None:
        """The lattice that a 2-D array of positions lies on, continued through padding, if there is one."""
        known = ~positions.isnan()
        if not known.any():
            return None
        top, bottom = known.any(1).nonzero()[[0, -1], 0].tolist()
        left, last = known.any(0).nonzero()[[0, -1], 0].tolist()
        corner = complex(positions[top, left])
        # A single row or column is as tall or as wide as the image.
        down = (complex(positions[bottom, left]) - corner) / (bottom - top) if bottom > top else size[0]
        right = (complex(positions[top, last]) - corner) / (last - left) if last > left else size[1] * 1j
        lattice = Lattice(corner - top * down - left * right, down, right)
        errors = (lattice.positions(*positions.shape) - positions).masked_fill(~known, 0)
        tolerance = _LATTICE_TOLERANCE * max(abs(down), abs(right))
        return lattice if torch.view_as_real(errors).abs().max() < tolerance else None


def compact(positions: Tensor) -> Tensor:
    """Shrinks each axis along which positions do not change, such as the channels, to length one."""
    bits = positions.view(torch.int64)  # compared as bits, NaN equals NaN
    for axis in sorted(range(bits.ndim), key=bits.stride):
        if bits.shape[axis] > 1:
            first = bits.narrow(axis, 0, 1)
            if bits.stride(axis) == 0 or torch.equal(bits, first.expand_as(bits)):
                bits = first
    return bits.clone(memory_format=torch.contiguous_format).view(torch.complex64)


def averaged(trace: Trace, axes: Iterable[int]) -> Trace:
    """The trace of a sum over `axes`, which keep length one. A sum sits at the mean of its terms."""
    positions = trace.positions
    if positions is None or positions.ndim == 0:
        return trace
    varying = [axis for axis in axes if positions.shape[axis] > 1]
    if not varying:
        return trace
    known = ~positions.isnan()
    mean = positions.masked_fill(~known, 0).sum(varying, keepdim=True) / known.sum(varying, keepdim=True)
    if mean.numel() == 1:
        return pooled(positions.ndim)
    offsets = torch.view_as_real((positions - mean).masked_fill(~known, 0))
    vertical, horizontal = offsets.reshape(-1, 2).abs().amax(0).tolist()
    return Trace(compact(mean), trace.field.widened(complex(vertical, horizontal)))


def joint_field(traces: Sequence[Trace]) -> ReceptiveField:
    field = traces[0].field
    for trace in traces[1:]:
        field |= trace.field
    return field


def combined(traces: Sequence[Trace], dimensions: int) -> Trace:
    """The trace of an element-wise result: the operand with the most positions, then the smallest field."""
    best = max(traces, key=lambda each: (each.position_count, -abs(each.field.high - each.field.low)))
    # A pooled vector says nothing about the positions of a map that it is added to.
    only_pooled = best.position_count == 1 and any(each.positions is None for each in traces)
    if best.positions is None or only_pooled:
        return UNKNOWN
    return Trace(with_dimensions(best.positions, dimensions), joint_field(traces))


def with_dimensions(positions: Tensor, dimensions: int) -> Tensor:
    """Adds leading axes of length one, as broadcasting does."""
    return positions[(None,) * (dimensions - positions.ndim)]
