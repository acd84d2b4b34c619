"""Finds out at which sizes a model can be fed."""

import math
from collections.abc import Mapping
from typing import Any

import torch

from conceptlens.models.adapters.base import Adapter
from conceptlens.models.borrowing import borrowed
from conceptlens.models.catalogue import Catalogue
from conceptlens.models.feed import Feed
from conceptlens.models.sizes import FixedSize, InputShapes, SideLimits, Size, SizeRule

#: Coarser layers, such as the top of a feature pyramid, rarely need the input to be a multiple of them.
_USUAL_STRIDE = 32


def _strides(catalogue: Catalogue) -> set[int]:
    """The distances between the cells of the layers, where those are whole pixels and the same both ways."""
    strides = {1}
    for tap in catalogue.taps.values():
        down, right = tap.layout.lattice.down.real, tap.layout.lattice.right.imag
        if math.isclose(down, round(right), abs_tol=1e-2) and math.isclose(down, right, abs_tol=1e-2):
            strides.add(max(1, round(right)))
    return strides


def _trial_size(size: Size, multiple: int) -> Size:
    """As low as the lowest input shape, and as wide as an odd multiple, which no coarser stride divides.

    Its area and aspect ratio are not those of `size`. A model that flattens a map of a fixed length would
    accept `size` on end, and compute nonsense.
    """
    lowest = min(min(shape) for shape in InputShapes.around(size, multiple).shapes)
    rows = max(1, lowest // multiple)
    columns = rows + 1 if rows % 2 == 0 else rows + 2
    while rows * columns * multiple**2 == size[0] * size[1] or rows * size[1] == columns * size[0]:
        columns += 2
    return rows * multiple, columns * multiple


@torch.no_grad()
def _runs_at(feed: Feed, size: Size) -> bool:
    try:
        other = feed.at(size)
        with borrowed(feed.model):
            other.call(other.pixels(other.patterns(1)))
        return other.frame is not None  # refuses a preprocessing that crops at this size
    except Exception:  # whatever the model or a user's preprocessing raises
        return False


def size_rule(feed: Feed, adapter: Adapter, catalogue: Catalogue, options: Mapping[str, Any]) -> SizeRule:
    """Few models say what sizes they take, so one small pass at another size tries it."""
    # A layout of tokens that the user states holds for one size.
    counted_tokens = any("N" in text.upper() for text in options.get("layouts", {}).values())
    if options.get("fixed_size") or adapter.fixed_size or counted_tokens:
        return FixedSize(feed.size)
    strides = _strides(catalogue)
    usual = max(adapter.multiple or 1, *(stride for stride in strides if stride <= _USUAL_STRIDE))
    coarser = [stride for stride in strides if stride > usual and math.gcd(*feed.size) % stride == 0]
    multiples = [usual, *sorted(coarser)]
    limits = options.get("size_limits")
    if limits and adapter.multiple:  # as in the model's own library, although a last cell may overhang
        multiples.insert(0, adapter.multiple)
    for multiple in dict.fromkeys(multiples):
        if _runs_at(feed, _trial_size(feed.size, multiple)):
            if limits:
                return SideLimits(limits[0], limits[1], multiple)
            return InputShapes.around(feed.size, multiple)
    return FixedSize(feed.size)
