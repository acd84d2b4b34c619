"""What convolution, pooling and resizing do to positions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from conceptlens.models.tracing.positions import UNKNOWN, Lattice, Trace, averaged, pooled, with_dimensions

Shape = Sequence[int]


@dataclass(frozen=True)
class Window:
    """Each field holds (rows, columns). `extent` is the kernel with its dilation."""

    extent: Shape
    stride: Shape
    padding: Shape

    @staticmethod
    def of(kernel: Shape, stride: Shape, padding: Shape, dilation: Shape) -> Window:
        extent = [dilation[axis] * (kernel[axis] - 1) + 1 for axis in (0, -1)]
        return Window(extent, (stride[0], stride[-1]), (padding[0], padding[-1]))

    def output(self, shape: Shape) -> list[int]:
        sides = zip(shape[-2:], self.extent, self.stride, self.padding, strict=True)
        return [
            *shape[:-2],
            *((side + 2 * pad - extent) // stride + 1 for side, extent, stride, pad in sides),
        ]


def _lattice(trace: Trace, shape: Shape, size: Shape) -> tuple[Trace, Lattice | None]:
    """The trace with its channels merged, and the lattice of its last two axes, if they lie on one."""
    trace = averaged(trace, [-3])
    if trace.positions is None or trace.positions.shape[:-2].numel() != 1:
        return trace, None
    return trace, Lattice.through(trace.positions.flatten(0, -2).expand(*shape[-2:]), size)


def _positions(lattice: Lattice, shape: Shape) -> Tensor:
    return with_dimensions(lattice.positions(*shape[-2:]), len(shape))


def _is_pooled(trace: Trace, after: Shape) -> bool:
    """Whether the input already stands for the whole image, or the output is a single cell."""
    return trace.position_count == 1 or (trace.position_count > 1 and tuple(after[-2:]) == (1, 1))


def _snap(centre: float, step: float, slack: float) -> float:
    """The shift of at most `slack` that best puts a border between cells on the image's edge."""
    wanted = step / 2 - centre % step if step else 0
    return max(-slack, min(slack, wanted))


def slide(trace: Trace, before: Shape, after: Shape, window: Window, size: Shape) -> Trace:
    """A strided window is centred up to half a cell off the cell that it stands for.

    The position is that of the cell, so that cells tile the image. The receptive field keeps the offset.
    """
    if _is_pooled(trace, after):
        return pooled(len(after))
    trace, old = _lattice(trace, before, size)
    if old is None:
        return UNKNOWN
    rows, columns = ((extent - 1) / 2 for extent in window.extent)
    centre = old.at(rows - window.padding[0], columns - window.padding[1])
    down, right = old.down * window.stride[0], old.right * window.stride[1]
    step, slack = down + right, (down + right - old.down - old.right) / 2
    shift = complex(
        _snap(centre.real, abs(step.real), abs(slack.real)),
        _snap(centre.imag, abs(step.imag), abs(slack.imag)),
    )
    field = trace.field.widened(rows * old.down + columns * old.right, -shift)
    return Trace(_positions(Lattice(centre + shift, down, right), after), field)


def resize(trace: Trace, before: Shape, after: Shape, size: Shape) -> Trace:
    """Interpolation, adaptive pooling and the like: other cells over the same part of the image."""
    if _is_pooled(trace, after):
        return pooled(len(after))
    if len(before) <= 2:
        return UNKNOWN
    trace, old = _lattice(trace, before, size)
    if old is None:
        return UNKNOWN
    if tuple(before[-2:]) == tuple(after[-2:]):
        return trace
    corner, end = old.at(-0.5, -0.5), old.at(before[-2] - 0.5, before[-1] - 0.5)
    down, right = old.down * before[-2] / after[-2], old.right * before[-1] / after[-1]
    new = Lattice(corner + (down + right) / 2, down, right)
    # Strides round up, so a last cell may hang over the edge. Enlarging it must not make padding of that.
    overhangs = (corner, end - complex(*size))
    if all(abs(each.real) < old.down.real and abs(each.imag) < old.right.imag for each in overhangs):
        new = Lattice.spanning(size, *after[-2:])
    widest = complex(max(abs(down), abs(old.down)), max(abs(right), abs(old.right)))
    return Trace(_positions(new, after), trace.field.widened(widest))
