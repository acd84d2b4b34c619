"""Pictures of boxes that are no samples, such as false detections."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from conceptlens.data.image_file import ImageFile
from conceptlens.failures.evaluation import BOX, LABELLED_BOX
from conceptlens.report.framing import SMALLEST
from conceptlens.report.page import thumbnail
from conceptlens.report.pictures import QUALITY, Unavailable, fitted_image

SIDE = 176
MARGIN = 1.7  # whether a box is false shows only in its surroundings
COLOURS = ("#27e0ff", "#ffe14d")  # of predictions and of labels, as the report's scripts draw them
BACKDROP = "#e6eaf0"


@dataclass(frozen=True)
class BoxCrop:
    line: Any  # of the table that it was cut for
    picture: str | None  # None if the image is no longer there


def box_crops(files: Mapping[str, ImageFile], table: pd.DataFrame) -> list[BoxCrop]:
    """A square around each line's box, and its labelled box if it has one. `files` holds each `image`'s."""
    boxes = table.reindex(columns=[*BOX, *LABELLED_BOX]).to_numpy(float).reshape(-1, 2, 2, 2)
    lines = zip(table.itertuples(), boxes, strict=True)
    return [
        BoxCrop(line, _picture(files[line.image], each[np.isfinite(each).all((1, 2))]))
        for line, each in lines
    ]


def _picture(file: ImageFile, boxes: np.ndarray) -> str | None:
    """`boxes` holds two corners for the predicted box, and perhaps for the labelled one."""
    extent = np.array(file.size[::-1])
    boxes = np.sort(boxes.clip(0, extent), axis=1)
    corners = np.array([boxes.min((0, 1)), boxes.max((0, 1))])
    side = min(max(MARGIN * np.ptp(corners, axis=0).max(), SMALLEST), extent.max())
    spare = extent - side  # negative along a side that is too short, where the image is centred
    start = np.where(spare < 0, spare / 2, (corners.mean(0) - side / 2).clip(0, spare.clip(0)))
    try:
        image = fitted_image(file, min(1, SIDE / side))
    except Unavailable:
        return None
    inside = np.array([start, start + side]).clip(0, extent)
    place, end = np.rint((inside - start) * SIDE / side).astype(int)
    source = (inside / extent * image.size).ravel().tolist()
    crop = Image.new("RGB", (SIDE, SIDE), BACKDROP)
    part = image.resize(tuple(np.maximum(end - place, 1).tolist()), Image.Resampling.BICUBIC, tuple(source))
    crop.paste(part, tuple(place.tolist()))
    draw, outwards = ImageDraw.Draw(crop), np.array([[-1], [1]])
    for box, colour in reversed(list(zip((boxes - start) * SIDE / side, COLOURS, strict=False))):
        draw.rectangle((box + 3 * outwards).ravel().tolist(), outline="black", width=4)
        draw.rectangle((box + 2 * outwards).ravel().tolist(), outline=colour, width=2)
    return thumbnail(crop, SIDE, QUALITY + 10)
