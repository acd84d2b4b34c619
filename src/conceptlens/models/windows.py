"""What convolution, pooling and resizing do to places."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from conceptlens.models.places import LOST, Lattice, Origin, averaged, pooled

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


def _lattice(origin: Origin, shape: Shape, size: Shape) -> tuple[Origin, Lattice | None]:
    origin = averaged(origin, [-3])
    if origin.places is None or origin.places.shape[:-2].numel() != 1:
        return origin, None
    return origin, Lattice.through(origin.places.flatten(0, -2).expand(*shape[-2:]), size)


def _placed(lattice: Lattice, shape: Shape) -> Tensor:
    return lattice.places(*shape[-2:])[(None,) * (len(shape) - 2)]


def _snap(centre: float, step: float, slack: float) -> float:
    """The shift of at most `slack` that best puts a border between cells on the image's edge."""
    wanted = step / 2 - centre % step if step else 0
    return max(-slack, min(slack, wanted))


def slide(origin: Origin, before: Shape, after: Shape, window: Window, size: Shape) -> Origin:
    """A strided window is centred up to half a cell off the cell that it stands for.

    The place is that of the cell, so that a plain network's cells tile the image. The reach keeps the offset.
    """
    if origin.detail == 1 or (origin.detail and tuple(after[-2:]) == (1, 1)):
        return pooled(len(after))
    origin, old = _lattice(origin, before, size)
    if old is None:
        return LOST
    rows, columns = ((extent - 1) / 2 for extent in window.extent)
    centre = old.at(rows - window.padding[0], columns - window.padding[1])
    down, right = old.down * window.stride[0], old.right * window.stride[1]
    step, slack = down + right, (down + right - old.down - old.right) / 2
    shift = complex(
        _snap(centre.real, abs(step.real), abs(slack.real)),
        _snap(centre.imag, abs(step.imag), abs(slack.imag)),
    )
    reach = origin.reach.widened(rows * old.down + columns * old.right, -shift)
    return Origin(_placed(Lattice(centre + shift, down, right), after), reach)


def resize(origin: Origin, before: Shape, after: Shape, size: Shape) -> Origin:
    """Other cells over the same span."""
    if origin.detail == 1 or (origin.detail and tuple(after[-2:]) == (1, 1)):
        return pooled(len(after))
    origin, old = _lattice(origin, before, size) if len(before) > 2 else (origin, None)
    if old is None:
        return LOST
    if tuple(before[-2:]) == tuple(after[-2:]):
        return origin
    corner, end = old.at(-0.5, -0.5), old.at(before[-2] - 0.5, before[-1] - 0.5)
    down, right = old.down * before[-2] / after[-2], old.right * before[-1] / after[-1]
    new = Lattice(corner + (down + right) / 2, down, right)
    # Strides round up, so a last cell may hang over the edge. Enlarging it must not make padding of that.
    misses = (corner, end - complex(*size))
    if all(abs(miss.real) < old.down.real and abs(miss.imag) < old.right.imag for miss in misses):
        new = Lattice.spanning(size, *after[-2:])
    widest = complex(max(abs(down), abs(old.down)), max(abs(right), abs(old.right)))
    return Origin(_placed(new, after), origin.reach.widened(widest))
