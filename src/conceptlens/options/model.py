"""The options that say how a model is loaded and fed."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypedDict

from conceptlens.options.declare import Flag, split_numbers, split_whole_numbers

PANEL = "Model"

# A string, or a `torch.device`.
Device = Annotated[str | Any | None, Flag("A torch device. Default: a GPU if there is one.", PANEL)]


def _height_width(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})(?:[xX×](\d{1,9}))?", text.strip())
    if not match:
        raise ValueError("HEIGHTxWIDTH, such as 480x640")
    return int(match[1]), int(match[2] or match[1])


def _layouts(texts: list[str]) -> dict[str, str]:
    pairs = [text.rpartition("=") for text in texts]
    if not all(layer for layer, _, _ in pairs):
        raise ValueError("LAYER=LAYOUT, such as blocks.3=BNC:1+14x14")
    return {layer: layout for layer, _, layout in pairs}


class ModelOptions(TypedDict, total=False):
    weights: Annotated[Path | str | None, Flag("A checkpoint to load.", PANEL)]
    size: Annotated[
        Sequence[int] | int | None, Flag("Input size, as 480x640 (height x width).", PANEL, _height_width)
    ]
    size_limits: Annotated[
        Sequence[int] | None,
        Flag(
            "Scale each image until its shorter or longer side reaches these, as in 800,1333.",
            PANEL,
            split_whole_numbers,
            metavar="SHORTER,LONGER",
        ),
    ]
    fixed_size: Annotated[bool | None, Flag("The model takes no other size than --size.", PANEL)]
    device: Device
    precision: Annotated[str | None, Flag("fp32, the default, or bf16.", PANEL)]
    mean: Annotated[
        Sequence[float] | None,
        Flag("The mean to subtract, as R,G,B. Default: the model's own.", PANEL, split_numbers),
    ]
    std: Annotated[
        Sequence[float] | None, Flag("The deviation to divide by, as R,G,B.", PANEL, split_numbers)
    ]
    pixel_range: Annotated[float | None, Flag("The value of white before that: 1 or 255.", PANEL)]
    bgr: Annotated[bool | None, Flag("The model takes blue, green, red.", PANEL)]
    preprocess: Annotated[
        str | Callable[[Any], Any] | None,
        Flag("Your own preprocessing, in place of those four.", PANEL, metavar="FILE.py:FUNCTION"),
    ]
    layouts: Annotated[
        Mapping[str, str] | None,
        Flag(
            "A layer's axes, where they cannot be traced.",
            PANEL,
            _layouts,
            names=("--layout",),
            metavar="LAYER=LAYOUT",
            repeated=True,
        ),
    ]


class ReopenOptions(TypedDict, total=False):
    """For the commands that run a study's model again."""

    model: Annotated[str | Any | None, Flag("The model, if the study cannot load it itself.", PANEL)]
    weights: Annotated[Path | str | None, Flag("Its checkpoint, if that has moved.", PANEL)]
    preprocess: Annotated[
        str | Callable[[Any], Any] | None,
        Flag("Its preprocessing, if the study cannot load it itself.", PANEL, metavar="FILE.py:FUNCTION"),
    ]
    device: Device
