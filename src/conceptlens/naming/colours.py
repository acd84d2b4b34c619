"""The brightness and the hues under samples' masks, and in crops."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from PIL import Image

from conceptlens.data import masks
from conceptlens.data.dataset import Unusable
from conceptlens.naming.crops import Crop
from conceptlens.store.folder import Arrays, StudyFolder

# Each hue begins at this degree. Red runs on past 360.
HUES = {"orange": 15, "yellow": 45, "green": 70, "blue": 170, "purple": 260, "red": 345}
COLUMNS = ["brightness", *HUES]
SIDE = 200  # a JPEG is decoded at no more than is needed for this many pixels each way
PIXELS = 2000  # of a mask are looked at


def colours(folder: StudyFolder, rows: np.ndarray) -> pd.DataFrame:
    """Brightness and each hue's share of the pixels, from 0 to 1, by row. NaN where the image is lost."""
    images = list(folder.samples.iloc[rows].groupby("path").groups.values())

    def measure() -> Arrays:
        with ThreadPoolExecutor(4) as pool:
            return {"values": np.concatenate(list(pool.map(lambda each: _in_image(folder, each), images)))}

    present = [folder.image_path(each[0]).is_file() for each in images]
    values = folder.cached("colours", (rows.tolist(), present, HUES), measure)["values"]
    return pd.DataFrame(values, np.concatenate(images), COLUMNS)


def crop_colours(crops: Sequence[Crop]) -> pd.DataFrame:
    """The same of whole crops."""

    def measure(crop: Crop) -> list[float]:
        side = round(PIXELS**0.5)
        pixels = np.asarray(crop.read(side).resize((side, side), Image.Resampling.NEAREST))
        return _summary(Image.fromarray(pixels.reshape(1, -1, 3)))

    with ThreadPoolExecutor(4) as pool:
        return pd.DataFrame(pool.map(measure, crops), columns=COLUMNS)


def _in_image(folder: StudyFolder, rows: pd.Index) -> np.ndarray:
    whole = Crop.whole(folder.image_file(folder.samples.iloc[rows[0]]))
    height, width = whole.image.size
    try:
        pixels = np.asarray(whole.read(SIDE))
    except Unusable:
        return np.full((len(rows), len(COLUMNS)), np.nan)
    step = round(width / pixels.shape[1])
    lines = []
    for row in rows:
        inside = np.flatnonzero(masks.decode(folder.mask(row)).T)
        x, y = np.divmod(inside[:: 1 + len(inside) // PIXELS], height)
        lines.append(_summary(Image.fromarray(pixels[y // step, x // step][None])))
    return np.array(lines)


def _summary(strip: Image.Image) -> list[float]:
    hue, saturation, value = np.asarray(strip.convert("HSV"))[0].T / 255
    nearest = (np.searchsorted(list(HUES.values()), hue * 360, side="right") - 1) % len(HUES)
    vivid = (saturation > 0.5) & (value > 0.35)
    shares = np.bincount(nearest[vivid], minlength=len(HUES)) / len(hue)
    return [np.asarray(strip.convert("L")).mean() / 255, *shares]
