"""Reads the index of a study of format 1 as a current one. Its files stay as they are until the next fit."""

from collections.abc import Sequence

import pandas as pd

from conceptlens.store.index import SCHEMAS


def samples_of_format_1(samples: pd.DataFrame) -> pd.DataFrame:
    return samples.assign(id=samples["key"])


def regions_of_format_1(regions: pd.DataFrame) -> pd.DataFrame:
    return regions.assign(difficult=False)


def images_of_format_1(samples: pd.DataFrame, size: Sequence[int]) -> pd.DataFrame:
    """It kept no splits and no images without samples, and stretched every image to one `size`."""
    images = samples.drop_duplicates("image").assign(
        split=None, void=None, input_height=size[0], input_width=size[1]
    )
    return images[SCHEMAS["images"].names].reset_index(drop=True)
