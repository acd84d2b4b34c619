"""Images that come from Python as arrays, tensors or PIL images. Tensors are read without importing torch."""

import io
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from conceptlens.data import id_maps
from conceptlens.data.images import check_size, spool_file, spool_values, to_rgb
from conceptlens.data.text import shown
from conceptlens.errors import ConceptLensError

_PICTURE_BANDS = (1, 3, 4)
_MOST_BANDS = 256


def as_array(value: Any) -> np.ndarray:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = (value.float() if value.is_floating_point() else value).numpy()
    with suppress(ValueError):
        if (array := np.asarray(value)).dtype.kind in "biuf":
            return array
    raise ConceptLensError(f"Expected an array of numbers, not {shown(value)}.")


def _bands_last(image: Any) -> np.ndarray:
    """H × W × C. A tensor has its bands first, and an array where it has the fewest entries."""
    array = as_array(image)
    if array.ndim == 3:
        first, last = array.shape[0], array.shape[2]
        if last in _PICTURE_BANDS:
            bands_first = first in _PICTURE_BANDS and hasattr(image, "detach")
        else:
            bands_first = first < last or hasattr(image, "detach")
        if bands_first:
            array = array.transpose(1, 2, 0)
    if not array.size or array.ndim not in (2, 3) or np.atleast_3d(array).shape[2] > _MOST_BANDS:
        raise ConceptLensError(f"An image has the shape {array.shape}. Give H×W, H×W×C or C×H×W, unbatched.")
    check_size(id_maps.size_of(array))
    return np.atleast_3d(array)


def _is_deep(array: np.ndarray) -> bool:
    """Whether the values need the study's intensity window, or the bands a choice."""
    if array.shape[2] not in _PICTURE_BANDS:
        return True
    return array.dtype.kind in "iu" and (array.itemsize == 2 or array.min() < 0 or array.max() > 255)


def _picture(array: np.ndarray) -> Image.Image:
    low, high = array.min(), array.max()
    if array.dtype.kind in "fb" and low >= -0.01 and high <= 1.01:
        array = (array.clip(0, 1) * 255.0).round()
    elif not (low >= 0 and high <= 255 and (high > 16 or (array % 1 == 0).all())):
        raise ConceptLensError(
            f"An image has values from {low:.3g} to {high:.3g}. Give images before normalisation, as 0 to "
            "255, as 0.0 to 1.0 or as 16-bit integers: the model's own is applied to them."
        )
    array = array.round().astype(np.uint8)
    return Image.fromarray(array[..., 0] if array.shape[2] == 1 else array)


def spooled(image: Any, spool: Path | None) -> Path:
    """Gives the image a file of its pixels alone, without an EXIF rotation that its masks do not share."""
    if isinstance(image, Image.Image):
        check_size((image.height, image.width))
        if image.mode.startswith(("I", "F")):
            return spool_values(np.asarray(image), spool)
    elif _is_deep(array := _bands_last(image)):
        return spool_values(array, spool)
    else:
        image = _picture(array)
    picture, buffer = to_rgb(image), io.BytesIO()
    Image.frombytes("RGB", picture.size, picture.tobytes()).save(buffer, "PNG", compress_level=1)
    return spool_file(buffer.getvalue(), ".png", spool)
