"""Images that are no ordinary pictures: more than 8 bits a value, or bands that are not colours."""

import logging
import re
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

import imagecodecs
import numpy as np
from PIL import Image

from conceptlens.data.dataset import Unusable

MAX_DECODED_BYTES = 2**31
_HEADER_BYTES = 4096

# The decoders would print a line for each oddity of a file. A fault that matters raises an error.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Raster:
    """An open image file, of which only the header has been read."""

    size: tuple[int, int]  # height and width, as stored
    bands: int  # with alpha
    #: Whether the bands are grey or red, green and blue, and perhaps alpha.
    is_picture: bool
    #: Whether the values are anything but unsigned 8-bit numbers.
    is_deep: bool
    #: From band indices, counted from 0, to the H × W × C values.
    read: Callable[[Sequence[int]], np.ndarray]
    orientation: int = 1  # as in EXIF
    #: The value that the file declares for pixels without a measurement.
    no_data: float | None = None

    def default_bands(self) -> tuple[int, ...]:
        if self.bands >= 3:
            return 1, 2, 3
        return (1,) if self.is_picture else (1, 2, 1)


def check_decoded_size(length: int, kind: str, name: str) -> None:
    if length > MAX_DECODED_BYTES:
        raise Unusable(f"{kind} beyond the limit of {MAX_DECODED_BYTES >> 30} GiB of values", name)


def deep_raster(image: Image.Image, file: BinaryIO, orientation: int, kind: str, name: str) -> Raster | None:
    """For a file that Pillow has opened. None if it holds ordinary 8-bit pixels."""
    if image.mode.startswith(("I", "F")):
        bands = 1
    elif image.format in _DEEP_COLOUR:
        bands = _DEEP_COLOUR[image.format].count_bands(_start_of(file, _HEADER_BYTES))
    else:
        bands = 0
    if not bands:
        return None
    check_decoded_size(image.height * image.width * bands * 2, kind, name)

    def read(chosen: Sequence[int]) -> np.ndarray:
        if bands == 1:
            values = np.asarray(image)
        else:
            values = _DEEP_COLOUR[str(image.format)].decode(_start_of(file), image)
        return values.reshape(image.height, image.width, -1)[..., list(chosen)]

    return Raster((image.height, image.width), bands, True, True, read, orientation)


def _start_of(file: BinaryIO, length: int = -1) -> bytes:
    file.seek(0)
    return file.read(length)


def _png_bands(header: bytes) -> int:
    bits, colour_type = header[24:26]
    return {2: 3, 4: 2, 6: 4}.get(colour_type, 0) if bits == 16 else 0


def _jpeg2000_bands(header: bytes) -> int:
    """From the image header box, or from the size marker with which a bare code stream starts."""
    start = 40 if header.startswith(b"\xff\x4f") else header.index(b"ihdr") + 12
    bands, depth = struct.unpack_from(">HB", header, start)
    return bands if 8 < (depth & 0x7F) + 1 <= 32 else 0


def _ppm_bands(header: bytes) -> int:
    fields = re.sub(rb"#.*", b"", header).split(maxsplit=4)  # kind, width, height, largest value, pixels
    return 3 if fields[0] == b"P6" and int(fields[3]) > 255 else 0


def _decode_ppm(content: bytes, image: Any) -> np.ndarray:
    return np.frombuffer(content, ">u2", 3 * image.height * image.width, offset=image.tile[0].offset)


class _ColourFormat(NamedTuple):
    #: From the start of the file: the number of bands if they are deeper than 8 bits, and else 0.
    count_bands: Callable[[bytes], int]
    decode: Callable[[bytes, Image.Image], np.ndarray]


#: Of colour in these formats, Pillow keeps only the highest 8 bits.
_DEEP_COLOUR = {
    "PNG": _ColourFormat(_png_bands, lambda content, _: imagecodecs.png_decode(content)),
    "JPEG2000": _ColourFormat(_jpeg2000_bands, lambda content, _: imagecodecs.jpeg2k_decode(content)),
    "PPM": _ColourFormat(_ppm_bands, _decode_ppm),
}
