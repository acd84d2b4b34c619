"""A study's samples as the encoder sees them. Names and search use the same crops, and so share a cache."""

from collections.abc import Sequence

import numpy as np

from conceptlens.data.dataset import Tally
from conceptlens.data.image_file import ImageFile
from conceptlens.naming.crops import LEGIBLE, Crop, span
from conceptlens.naming.encoder import Encoder
from conceptlens.store.folder import StudyFolder

MARGIN = 1.3  # a crop's sides against its object's
LONGEST = 1.5  # a crop's longer side against its shorter, where the image allows


def sample_crops(folder: StudyFolder, rows: Sequence[int] | np.ndarray) -> list[Crop]:
    """The box of each sample's largest object, with a margin, and widened where it is thin or tiny.

    The box around all of a sample's objects would often be the whole scene.
    """
    samples, regions = folder.samples.iloc[rows], folder.regions
    regions = regions[regions["key"].isin(samples["key"]) & ~regions["crowd"]].sort_values(
        "area", kind="stable"
    )
    largest = dict(zip(regions["key"], regions["box"], strict=True))
    crops = []
    for sample in samples.itertuples():
        crops.append(crop_around(folder.image_file(sample), largest.get(sample.key, sample.box).tolist()))
    return crops


def crop_around(image: ImageFile, box: Sequence[float]) -> Crop:
    x0, y0, x1, y1 = box
    width, height = MARGIN * (x1 - x0), MARGIN * (y1 - y0)
    least = max(max(width, height) / LONGEST, LEGIBLE)
    left, right = span((x0 + x1) / 2, max(width, least), image.size[1])
    top, bottom = span((y0 + y1) / 2, max(height, least), image.size[0])
    return Crop(image, (left, top, right, bottom))


def embed_samples(
    folder: StudyFolder, rows: np.ndarray, encoder: Encoder, tally: Tally
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that can be embedded, and their embeddings. The others' images are counted in the tally."""
    crops = sample_crops(folder, rows)
    kept = np.flatnonzero(encoder.can_embed(crops, tally))
    return rows[kept], encoder.crops([crops[place] for place in kept])
