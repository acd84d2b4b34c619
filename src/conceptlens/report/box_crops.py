"""Pictures of boxes that are no samples, such as false detections."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from conceptlens.data.image_file import ImageFile
from conceptlens.failures.evaluation import BOX
from conceptlens.report.framing import SMALLEST
from conceptlens.report.page import thumbnail
from conceptlens.report.pictures import QUALITY, Unavailable, fitted_image

SIDE = 176
MARGIN = 1.7  # whether a box is false shows only in its surroundings
COLOUR = "#27e0ff"  # of predictions, as in `static/study/outcomes.js`
BACKDROP = "#e6eaf0"


@dataclass(frozen=True)
class BoxCrop:
    line: Any  # of the table that it was cut for
    picture: str | None  # None if the image is no longer there


def box_crops(files: Mapping[str, ImageFile], table: pd.DataFrame) -> list[BoxCrop]:
    """A square around each line's box, with the box drawn. `files` holds each `image`'s."""
    boxes = table[BOX].to_numpy(float)
    return [
        BoxCrop(line, _picture(files[line.image], box))
        for line, box in zip(table.itertuples(), boxes, strict=True)
    ]


def _picture(file: ImageFile, box: np.ndarray) -> str | None:
    extent = np.array(file.size[::-1])
    corners = box.reshape(2, 2).clip(0, extent)
    corners.sort(axis=0)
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
    drawn = (corners - start) * SIDE / side
    for colour, width in (("black", 4), (COLOUR, 2)):
        ImageDraw.Draw(crop).rectangle(
            (drawn + [[-1], [1]] * np.array(width / 2 + 1)).ravel().tolist(), None, colour, width
        )
    return thumbnail(crop, SIDE, QUALITY + 10)
