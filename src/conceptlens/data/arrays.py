"""Images that come from Python as arrays, tensors or PIL images. Tensors are read without importing torch."""

import io
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from conceptlens.data import id_maps
from conceptlens.data.images import check_size, spool_file, to_rgb
from conceptlens.data.text import shown
from conceptlens.errors import ConceptLensError


def as_array(value: Any) -> np.ndarray:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = (value.float() if value.is_floating_point() else value).numpy()
    with suppress(ValueError):
        if (array := np.asarray(value)).dtype.kind in "biuf":
            return array
    raise ConceptLensError(f"Expected an array of numbers, not {shown(value)}.")


def _pixels(image: Any) -> Image.Image:
    if isinstance(image, Image.Image):
        check_size((image.height, image.width))
        return to_rgb(image)
    array, channels = as_array(image), (1, 3, 4)
    is_tensor = hasattr(image, "detach")
    if array.ndim == 3 and array.shape[0] in channels and (is_tensor or array.shape[2] not in channels):
        array = array.transpose(1, 2, 0)
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in channels)):
        raise ConceptLensError(f"An image has the shape {array.shape}. Give H×W, H×W×3 or 3×H×W, unbatched.")
    check_size(id_maps.size_of(array))
    low, high = array.min(), array.max()
    if array.dtype == np.uint16:
        array = array >> 8
    elif array.dtype.kind in "fb" and low >= -0.01 and high <= 1.01:
        array = (array.clip(0, 1) * 255.0).round()
    elif not (low >= 0 and high <= 255 and (high > 16 or (array % 1 == 0).all())):
        raise ConceptLensError(
            f"An image has values from {low:.3g} to {high:.3g}. Give images before normalisation, "
            "as 0 to 255 or 0.0 to 1.0: the model's own is applied to them."
        )
    array = array.round().astype(np.uint8)
    return to_rgb(Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array))


def spooled(image: Any, spool: Path | None) -> Path:
    """The image's pixels alone, without an EXIF rotation that its masks do not share."""
    picture, buffer = _pixels(image), io.BytesIO()
    Image.frombytes("RGB", picture.size, picture.tobytes()).save(buffer, "PNG", compress_level=1)
    return spool_file(buffer.getvalue(), ".png", spool)
