"""How a layer's output becomes a grid: which axis is which, and which token is which cell."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from conceptlens.errors import ConceptLensError
from conceptlens.models.tracing.positions import UNKNOWN, Lattice, ReceptiveField, Trace, averaged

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
    #: height × width: each cell's index among the output's tokens. Prefix tokens and padding have none.
    cells: Tensor
    lattice: Lattice
    field: ReceptiveField

    @property
    def channels(self) -> int:
        return self.shape[self.axes.index("C")]

    @property
    def _order(self) -> list[int]:
        """The permutation that puts the batch first and the channels last."""
        return [self.axes.index(axis) for axis in "BNHWC" if axis in self.axes]

    def shape_for(self, images: int) -> tuple[int, ...]:
        return tuple(
            images if axis == "B" else side for axis, side in zip(self.axes, self.shape, strict=True)
        )

    def tokens(self, output: Tensor) -> Tensor:
        """B × tokens × C. The tokens of a feature map are its rows, one after the other."""
        return output.permute(self._order).flatten(1, -2)

    def output(self, tokens: Tensor) -> Tensor:
        """The inverse of `tokens`."""
        order = self._order
        unflat = tokens.unflatten(1, [self.shape[axis] for axis in order[1:-1]])
        return unflat.permute([order.index(axis) for axis in range(len(order))])

    def scattered(self, grids: Tensor, filler: Tensor) -> Tensor:
        """The inverse of picking the cells, as a copy: B × tokens × C, with `filler` outside them."""
        cells, tokens = self.cells.flatten(), grids.permute(0, 2, 3, 1).flatten(1, 2)
        if torch.equal(cells, torch.arange(filler.shape[1])):
            return tokens.clone(memory_format=torch.contiguous_format)
        # Each token is taken from the filler or, if it has a cell, from there. Of a repeated border cell,
        # the first copy is taken.
        count = filler.shape[1]
        taken, first_cell = np.unique(cells.numpy(), return_index=True)
        sources = np.arange(count)
        sources[taken] = count + first_cell
        both = torch.cat([filler.to(grids.dtype).expand(len(grids), -1, -1), tokens], 1)
        return both.index_select(1, torch.from_numpy(sources).to(grids.device))

    def grid(self, output: Tensor) -> Tensor:
        """A float32 copy, B × C × h × w with channels last in memory."""
        picked = self.tokens(output).index_select(1, self.cells.flatten().to(output.device))
        return picked.float().unflatten(1, self.cells.shape).permute(0, 3, 1, 2)


def _ranks(coordinates: Tensor) -> Tensor:
    """Numbers the distinct coordinates from 0, to an eighth of a pixel.

    The odd offset keeps round coordinates away from the steps, where a rounding error would split them.
    """
    return coordinates.mul(8).add(0.37).floor().unique(return_inverse=True)[1]


def _arranged(positions: Tensor) -> Tensor | None:
    """The indices of tokens by row and column, if their positions fill a rectangle exactly once."""
    tokens = (~positions.isnan()).nonzero()[:, 0]
    if len(tokens) < 2:
        return None
    rows, columns = _ranks(positions[tokens].real), _ranks(positions[tokens].imag)
    height, width = int(rows.max()) + 1, int(columns.max()) + 1
    cells = rows * width + columns
    if len(tokens) != height * width or len(cells.unique()) != len(tokens):
        return None
    return tokens[cells.argsort()].view(height, width)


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


def _upright(cells: Tensor, lattice: Lattice) -> tuple[Tensor, Lattice]:
    """Transposes and flips the cells, so that rows run down the image and columns to the right."""
    if abs(lattice.down.imag) > abs(lattice.down.real):
        cells, lattice = cells.T, Lattice(lattice.first, lattice.right, lattice.down)
    height, width = cells.shape
    if lattice.down.real < 0:
        cells, lattice = cells.flip(0), Lattice(lattice.at(height - 1, 0), -lattice.down, lattice.right)
    if lattice.right.imag < 0:
        cells, lattice = cells.flip(1), Lattice(lattice.at(0, width - 1), lattice.down, -lattice.right)
    return cells, lattice


def _aligned(
    axes: str, shape: tuple[int, ...], cells: Tensor, trace: Trace, size: Sequence[int]
) -> Layout | None:
    """Turns the cells upright, cuts off padding, and repeats the border where unpadded windows lost it."""
    if trace.positions is None or not (lattice := Lattice.through(trace.positions.flatten()[cells], size)):
        return None
    cells, lattice = _upright(cells, lattice)
    if min(lattice.down.real, lattice.right.imag) <= 0:
        return None
    (height, width), field = cells.shape, trace.field
    seen = (lattice.at(height - 1, width - 1) + field.high) - (lattice.first + field.low)
    if min(seen.real / size[0], seen.imag / size[1]) < LEAST_SEEN:
        return None
    offset = (field.low + field.high) / 2
    rows = _over_image(lattice.first.real, lattice.down.real, height, offset.real, size[0])
    columns = _over_image(lattice.first.imag, lattice.right.imag, width, offset.imag, size[1])
    if len(rows) * len(columns) < 2:
        return None
    cells = cells[torch.tensor(rows).clamp(0, height - 1)][:, torch.tensor(columns).clamp(0, width - 1)]
    lattice = Lattice(lattice.at(rows[0], columns[0]), lattice.down, lattice.right)
    return Layout(axes, shape, cells, lattice, field)


def traced(shape: tuple[int, ...], trace: Trace, size: Sequence[int]) -> Layout | None:
    """The layout that the positions of one image's output establish, if any."""
    for axes in AXES:
        if trace.position_count < 2 or len(axes) != len(shape) or shape[axes.index("B")] != 1:
            continue
        mean = averaged(trace, [axes.index("C")])
        sides = [side for axis, side in zip(axes, shape, strict=True) if axis in "HWN"]
        if mean.positions is None or mean.position_count != math.prod(sides):
            continue
        cells = (
            _arranged(mean.positions.flatten())
            if "N" in axes
            else torch.arange(mean.position_count).view(sides)
        )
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
    return Layout(axes, shape, cells, Lattice.spanning(size, height, width), UNKNOWN.field)
