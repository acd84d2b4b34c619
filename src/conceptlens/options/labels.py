"""The options that say how labels are read."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal, TypedDict

from conceptlens.options.declare import Flag

PANEL = "Labels"


class LabelOptions(TypedDict, total=False):
    """The keywords of `open_dataset`."""

    images: Annotated[Path | str | None, Flag("The images' folder, if they are not near the labels.", PANEL)]
    format: Annotated[str | None, Flag("Such as coco, voc or yolo. Default: recognised.", PANEL)]
    split: Annotated[str | None, Flag("One split, such as val. Default: all.", PANEL)]
    boxes: Annotated[bool | None, Flag("Use each object's box in place of its mask.", PANEL)]
    class_names: Annotated[
        Path | str | Sequence[str] | Mapping[int, str] | None,
        Flag("A file that names the ids in masks or YOLO labels.", PANEL),
    ]
    mask_values: Annotated[
        Literal["classes", "objects", "binary"] | None,
        Flag("What the numbers in masks stand for. Default: decided from the masks.", PANEL),
    ]
