"""The options that say how deep and multi-band images become a model's input."""

from collections.abc import Sequence
from typing import Annotated, TypedDict

from conceptlens.options.declare import Flag, split_numbers, split_whole_numbers

PANEL = "Deep and multi-band images"


class PixelOptions(TypedDict, total=False):
    range: Annotated[
        Sequence[float] | None,
        Flag("The values for black and white. Default: measured.", PANEL, split_numbers, metavar="LOW,HIGH"),
    ]
    bands: Annotated[
        Sequence[int] | None, Flag("The bands to read, counted from 1, as 4,3,2.", PANEL, split_whole_numbers)
    ]
