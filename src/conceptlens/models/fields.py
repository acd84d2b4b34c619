"""Receptive fields: the part of the image that a cell stands for."""

from dataclasses import dataclass

from conceptlens.models.network import Network

#: A field over more than this share of the image says little about where a concept is.
LARGEST_FIELD = 0.5
#: The window in place of such a field is at least this many cells wide, and at most this share of a side.
WINDOW_CELLS, WINDOW_SHARE = 3, 0.5


@dataclass(frozen=True)
class CellBoxes:
    """The box of each cell of a layer. Pairs are (vertical, horizontal), in pixels of the network's input."""

    image: tuple[int, int]
    #: The centre of the box of cell (0, 0), and the distance from cell to cell.
    first: tuple[float, float]
    stride: tuple[float, float]
    #: The receptive field before clipping. None where attention or pooling lets in distant pixels.
    extent: tuple[float, float] | None
    #: The smaller box that is used where the field covers most of the image. None where the field is used.
    window: tuple[float, float] | None

    def box(self, row: int, column: int) -> tuple[float, float, float, float]:
        """x0, y0, x1, y1 as shares of the image. A field is clipped; a window is moved inside."""
        ends = []
        sides = self.window or self.extent or self.image
        for cell, first, stride, side, whole in zip(
            (row, column), self.first, self.stride, sides, self.image, strict=True
        ):
            centre = first + cell * stride
            margin = side / 2 if self.window else 0
            centre = min(max(centre, margin), whole - margin)
            ends.append((max(0, centre - side / 2) / whole, min(whole, centre + side / 2) / whole))
        (y0, y1), (x0, x1) = ends
        return x0, y0, x1, y1

    def __str__(self) -> str:
        if self.window is None and self.extent:
            return f"the receptive field, {self.extent[0]:.0f}×{self.extent[1]:.0f} px"
        height, width = self.window or self.image
        return f"a window of {height:.0f}×{width:.0f} px, as the receptive field covers most of the image"


def _window_side(field: float, stride: float, image: int) -> float:
    """The side of the local field, but at least a few cells and at most a share of the image."""
    return min(max(field, WINDOW_CELLS * stride), max(WINDOW_SHARE * image, stride))


def receptive_field(network: Network, layer: str) -> CellBoxes:
    """For an input of the network's `size`."""
    layout = network.catalogue.tap(layer).layout
    lattice, field, (height, width) = layout.lattice, layout.field, network.size
    centre, span = lattice.first + (field.low + field.high) / 2, field.high - field.low
    down, right = lattice.down.real, lattice.right.imag
    window = None
    covered = min(span.real, height) * min(span.imag, width) / (height * width)
    if field.is_global or covered > LARGEST_FIELD:
        window = (_window_side(span.real, down, height), _window_side(span.imag, right, width))
    return CellBoxes(
        image=network.size,
        first=(centre.real, centre.imag),
        stride=(down, right),
        extent=None if field.is_global else (span.real, span.imag),
        window=window,
    )
