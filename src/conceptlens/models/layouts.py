"""How a layer's output becomes a grid: which axis is which, and which position is which cell."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from conceptlens.errors import ConceptLensError
from conceptlens.models.places import LOST, Lattice, Origin, Reach, averaged

#: B batch, C channels, H rows, W columns, N tokens.
AXES = ("BCHW", "BHWC", "BNC", "BCN", "NBC")
#: The least share of each side of the image that a layer must see.
LEAST_SEEN = 0.75
#: A grid that falls short of an edge by less than this share of the side is simply stretched.
NEGLIGIBLE = 0.02


@dataclass(frozen=True, eq=False)
class Layout:
    axes: str
    #: The output's shape for one image.
    shape: tuple[int, ...]
    #: height × width: each cell's index among the output's positions. Prefix tokens and padding have none.
    cells: Tensor
    lattice: Lattice
    reach: Reach

    @property
    def channels(self) -> int:
        return self.shape[self.axes.index("C")]

    @property
    def _order(self) -> list[int]:
        return [self.axes.index(axis) for axis in "BNHWC" if axis in self.axes]

    def shape_for(self, images: int) -> tuple[int, ...]:
        return tuple(
            images if axis == "B" else side for axis, side in zip(self.axes, self.shape, strict=True)
        )

    def positions(self, output: Tensor) -> Tensor:
        """B × positions × C."""
        return output.permute(self._order).flatten(1, -2)

    def output(self, positions: Tensor) -> Tensor:
        """The inverse of `positions`."""
        order = self._order
        unflat = positions.unflatten(1, [self.shape[axis] for axis in order[1:-1]])
        return unflat.permute([order.index(axis) for axis in range(len(order))])

    def scattered(self, grids: Tensor, filler: Tensor) -> Tensor:
        """The inverse of picking the cells, as a copy: B × positions × C, with `filler` outside them."""
        cells, tokens = self.cells.flatten().to(grids.device), grids.permute(0, 2, 3, 1).flatten(1, 2)
        order = torch.arange(len(cells), device=grids.device)
        if len(cells) == filler.shape[1] and torch.equal(cells, order):
            return tokens.clone(memory_format=torch.contiguous_format)
        # A repeated border cell is taken once.
        taken, copies = cells.unique(return_inverse=True)
        first = torch.zeros_like(taken).scatter_reduce(0, copies, order, "amin", include_self=False)
        return filler.to(grids.dtype).expand(len(grids), -1, -1).index_copy(1, taken, tokens[:, first])

    def grid(self, output: Tensor) -> Tensor:
        """A float32 copy, B × C × h × w with channels last in memory."""
        picked = self.positions(output).index_select(1, self.cells.flatten().to(output.device))
        return picked.float().unflatten(1, self.cells.shape).permute(0, 3, 1, 2)


def _arranged(places: Tensor) -> Tensor | None:
    """The indices of tokens by row and column, if their places fill a rectangle exactly once."""
    tokens = (~places.isnan()).nonzero()[:, 0]
    ys, rows = places[tokens].real.mul(8).add(0.37).floor().unique(return_inverse=True)
    xs, columns = places[tokens].imag.mul(8).add(0.37).floor().unique(return_inverse=True)
    cells = rows * len(xs) + columns
    if not 1 < len(tokens) == len(ys) * len(xs) == len(cells.unique()):
        return None
    return tokens[cells.argsort()].view(len(ys), len(xs))


def _over_image(first: float, step: float, count: int, offset: float, side: int) -> range:
    """The cells along one axis that tile the image; those outside 0…count-1 are missing from the output.

    A cell is padding if neither it nor its field, which is `offset` further on, is centred on the image.
    """
    start = math.ceil((-first - max(offset, 0)) / step - 1e-3)
    stop = math.floor((side - first - min(offset, 0)) / step + 1e-3) + 1

    def missing(gap: float) -> int:
        return math.floor(gap / step + 0.25) if gap > NEGLIGIBLE * side else 0

    before = missing(first + min(offset, 0) - step / 2)
    after = missing(side - first - max(offset, 0) - (count - 0.5) * step)
    return range(start if start > 0 else -before, stop if stop < count else count + after)


def _aligned(
    axes: str, shape: tuple[int, ...], cells: Tensor, origin: Origin, size: Sequence[int]
) -> Layout | None:
    """Turns the cells upright, cuts off padding, and repeats the border where unpadded windows lost it."""
    places = origin.places.flatten() if origin.places is not None else None
    if places is None or not (lattice := Lattice.through(places[cells], size)):
        return None
    if abs(lattice.down.imag) > abs(lattice.down.real):
        cells, lattice = cells.T, Lattice(lattice.first, lattice.right, lattice.down)
    if lattice.down.real < 0:
        cells, lattice = cells.flip(0), Lattice(lattice.at(len(cells) - 1, 0), -lattice.down, lattice.right)
    if lattice.right.imag < 0:
        cells, lattice = (
            cells.flip(1),
            Lattice(lattice.at(0, cells.shape[1] - 1), lattice.down, -lattice.right),
        )
    (height, width), reach = cells.shape, origin.reach
    seen = lattice.at(height - 1, width - 1) + reach.high - lattice.first - reach.low
    if (
        min(lattice.down.real, lattice.right.imag) <= 0
        or min(seen.real / size[0], seen.imag / size[1]) < LEAST_SEEN
    ):
        return None
    offset = (reach.low + reach.high) / 2
    rows = _over_image(lattice.first.real, lattice.down.real, height, offset.real, size[0])
    columns = _over_image(lattice.first.imag, lattice.right.imag, width, offset.imag, size[1])
    if len(rows) * len(columns) < 2:
        return None
    cells = cells[torch.tensor(rows).clamp(0, height - 1)][:, torch.tensor(columns).clamp(0, width - 1)]
    return Layout(
        axes, shape, cells, Lattice(lattice.at(rows[0], columns[0]), lattice.down, lattice.right), reach
    )


def traced(shape: tuple[int, ...], origin: Origin, size: Sequence[int]) -> Layout | None:
    """The layout that the places of one image's output establish, if any."""
    for axes in AXES:
        if origin.detail < 2 or len(axes) != len(shape) or shape[axes.index("B")] != 1:
            continue
        mean = averaged(origin, [axes.index("C")])
        sides = [side for axis, side in zip(axes, shape, strict=True) if axis in "HWN"]
        if mean.places is None or mean.detail != math.prod(sides):
            continue
        cells = _arranged(mean.places.flatten()) if "N" in axes else torch.arange(mean.detail).view(sides)
        if cells is not None and (layout := _aligned(axes, shape, cells, mean, size)):
            return layout
    return None


def stated(text: str, shape: tuple[int, ...], size: Sequence[int]) -> Layout | None:
    """A layout that the user gives, such as `BHWC` or `BNC:1+14x14`, if it fits the shape."""
    match = re.fullmatch(r"(BCHW|BHWC)|(BNC|BCN|NBC):(?:(\d{1,9})\+)?(\d{1,9})X(\d{1,9})", text.upper())
    if not match:
        raise ConceptLensError(
            f"{text!r} is no layout. Give BCHW, BHWC, or BNC, BCN or NBC with the number of prefix tokens "
            "and the rows and columns, as in BNC:1+14x14."
        )
    axes, prefix = match[1] or match[2], int(match[3] or 0)
    if len(axes) != len(shape):
        return None
    sides = dict(zip(axes, shape, strict=True))
    height, width = (sides["H"], sides["W"]) if match[1] else (int(match[4]), int(match[5]))
    count = prefix + height * width
    if sides["B"] != 1 or height * width < 2 or count != sides.get("N", count):
        return None
    cells = torch.arange(prefix, count).view(height, width)
    return Layout(axes, shape, cells, Lattice.spanning(size, height, width), LOST.reach)
