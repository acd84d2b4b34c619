"""The options that say how labels are read."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from conceptlens.cli.options import option_group

PANEL = "Labels"

Data = Annotated[
    str,
    Argument(metavar="DATA", help="A label file, a data set's folder, coco-val2017 or voc2012-val."),
]


def _data_options(
    images: Annotated[
        Path | None,
        Option(help="The images' folder, if they are not near the labels.", rich_help_panel=PANEL),
    ] = None,
    format: Annotated[
        str | None,
        Option(
            help="coco, coco-panoptic, voc, yolo, labelme, cityscapes or masks. Default: recognised.",
            rich_help_panel=PANEL,
        ),
    ] = None,
    split: Annotated[
        str | None, Option(help="One split, such as val. Default: all.", rich_help_panel=PANEL)
    ] = None,
    boxes: Annotated[
        bool, Option("--boxes", help="Use each object's box in place of its mask.", rich_help_panel=PANEL)
    ] = False,
    class_names: Annotated[
        Path | None, Option(help="A file that names the ids in masks or YOLO labels.", rich_help_panel=PANEL)
    ] = None,
) -> dict[str, Any]:
    return {"images": images, "format": format, "split": split, "boxes": boxes, "class_names": class_names}


with_data_options = option_group("data_options", _data_options)
