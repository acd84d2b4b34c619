"""Measures the looks of a study's objects or detections. The study's cache keeps them."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pandas as pd

from conceptlens.data import masks
from conceptlens.data.dataset import Rle, Unusable
from conceptlens.data.image_file import ImageFile
from conceptlens.failures.evaluation import BOX
from conceptlens.failures.slices.appearance import COLUMNS, SIDE, appearance
from conceptlens.files import digest
from conceptlens.progress import bar
from conceptlens.store.folder import Arrays, StudyFolder


def measure_looks(folder: StudyFolder, files: Mapping[str, ImageFile], table: pd.DataFrame) -> pd.DataFrame:
    """`appearance.COLUMNS` for each line's `mask`, or else its box. NaN where the image is lost."""
    images = table.groupby("image", sort=False).indices
    boxes, runs = table[BOX].to_numpy(float), table["mask"].to_numpy() if "mask" in table else None

    def of_image(name: str) -> np.ndarray:
        file = files[name]
        if runs is None:
            regions = [masks.from_box(box, file.size) for box in boxes[images[name]]]
        else:
            regions = [Rle(size=list(file.size), counts=each) for each in runs[images[name]]]
        values = np.full((len(regions), len(COLUMNS)), np.nan, np.float32)
        visible = [place for place, region in enumerate(regions) if masks.area(region)]
        with suppress(Unusable):
            if visible:
                image = file.read_checked(min(1, SIDE / max(file.size)))
                values[visible] = appearance(image, [regions[place] for place in visible])
        return values

    def measure() -> Arrays:
        values = np.empty((len(table), len(COLUMNS)), np.float32)
        with ThreadPoolExecutor(4) as pool, bar("Measuring light and colour", len(images)) as advance:
            for lines, measured in zip(images.values(), pool.map(of_image, images), strict=True):
                values[lines] = measured
                advance(1)
        return {"values": values}

    present = bytes(files[name].path.is_file() for name in images)
    key = digest(boxes.tobytes(), present, *table["image"], *COLUMNS)
    return pd.DataFrame(folder.cached("looks", key, measure)["values"], columns=COLUMNS)
