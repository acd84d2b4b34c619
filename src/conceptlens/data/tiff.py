"""TIFF files of any depth, with their bands interleaved, in planes or on pages of their own."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from conceptlens.data.dataset import Unusable
from conceptlens.data.rasters import Raster, check_decoded_size

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MAX_PAGES = 1024

_ORIENTATION, _GDAL_NO_DATA = 274, 42113
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
#: What every build of Pillow decodes.
_COMMON_COMPRESSIONS = (
    COMPRESSION.NONE,
    COMPRESSION.LZW,
    COMPRESSION.PACKBITS,
    COMPRESSION.DEFLATE,
    COMPRESSION.ADOBE_DEFLATE,
    COMPRESSION.JPEG,
    COMPRESSION.OJPEG,
)
#: The last axis of a saved array counts as its bands if it is no longer than this.
_MOST_ARRAY_BANDS = 32

# The library would print a line for each oddity of a file. A fault that matters raises an error.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


@contextmanager
def opened(file: BinaryIO, kind: str, name: str) -> Iterator[Raster | None]:
    """None for an ordinary picture, and for a header that makes no sense: Pillow judges those."""
    try:
        # Without its metadata, an OME file cannot send the reader to other files.
        tiff = tifffile.TiffFile(file, name="image.tif", is_ome=False)
        raster = _raster(tiff, kind, name)
    except Unusable:
        raise
    except Exception:  # the library has no one type of error for damaged files
        yield None
    else:
        with tiff:
            yield raster


def _raster(tiff: Any, kind: str, name: str) -> Raster | None:
    first = tiff.pages.first
    is_deep = first.bitspersample > 8 or first.sampleformat != tifffile.SAMPLEFORMAT.UINT
    if not is_deep and (first.bitspersample < 8 or first.photometric not in (*_GREY, PHOTOMETRIC.RGB)):
        return None  # black and white, a palette, CMYK or YCbCr
    if first.photometric == PHOTOMETRIC.PALETTE:
        return None
    if first.dtype is None or first.dtype.kind not in "uif":
        raise Unusable(f"{kind} holds complex or packed numbers; save their magnitudes as floats", name)
    if first.compression != COMPRESSION.NONE and first.compression not in tifffile.TIFF.DECOMPRESSORS:
        method = getattr(first.compression, "name", first.compression)
        raise Unusable(f"{kind} has a TIFF compression that is not read ({method}); save it with LZW", name)

    if shape := _saved_array_shape(tiff):
        size, bands, is_picture, pages = shape[:2], shape[2], shape[2] == 1, []
    else:
        pages = _band_pages(tiff, kind, name)
        size, bands = (first.imagelength, first.imagewidth), _bands_on(first) * len(pages)
        is_picture = bands == 1 or (len(pages) == 1 and _has_only_colours_and_alpha(first))
        if is_picture and not is_deep and first.compression in _COMMON_COMPRESSIONS:
            return None
    if min(*size, bands) < 1:
        return None

    def read(chosen: Sequence[int]) -> np.ndarray:
        bands_decoded = _bands_on(first) * len({band // _bands_on(first) for band in chosen})
        values = math.prod(size) * (bands_decoded if pages else bands)
        check_decoded_size(values * first.dtype.itemsize, kind, name)
        try:
            if pages:
                return _read_bands(pages, chosen)
            return np.stack([_decode(page)[:, list(chosen), 0] for page in islice(tiff.pages, size[0])])
        except Exception as error:
            raise OSError("the TIFF file cannot be decoded") from error

    orientation = first.tags.valueof(_ORIENTATION)
    orientation = int(orientation) if orientation in range(1, 9) else 1
    return Raster(size, bands, is_picture, is_deep, read, orientation, _no_data(first))


def _bands_on(page: Any) -> int:
    return int(page.samplesperpixel * page.imagedepth)


def _has_only_colours_and_alpha(page: Any) -> bool:
    colours = 1 if page.photometric in _GREY else 3
    has_alpha = any(sample != tifffile.EXTRASAMPLE.UNSPECIFIED for sample in page.extrasamples[:1])
    return _bands_on(page) == colours + has_alpha


def _band_pages(tiff: Any, kind: str, name: str) -> list[Any]:
    """The pages that are like the first, and so neither thumbnails nor masks nor a pyramid's levels."""
    pages = list(islice(tiff.pages, MAX_PAGES + 1))
    if len(pages) > MAX_PAGES:
        raise Unusable(f"{kind} beyond the limit of {MAX_PAGES} pages", name)
    first, *others = pages
    alike = [page for page in others if (page.shaped, page.dtype) == (first.shaped, first.dtype)]
    return [first, *(page for page in alike if not page.is_mask and not page.is_reduced)]


def _saved_array_shape(tiff: Any) -> tuple[int, int, int] | None:
    """tifffile and scikit-image write an H × W × C array as H pages of W × C pixels, and note its shape."""
    metadata = tiff.shaped_metadata[0] if tiff.is_shaped else {}
    if len(shape := metadata.get("shape", ())) != 3 or "axes" in metadata:
        return None
    height, width, bands = map(int, shape)
    few_bands = bands <= _MOST_ARRAY_BANDS and bands < min(height, width)
    fits = few_bands and tiff.pages.first.shape == (width, bands) and len(tiff.pages) == height
    return (height, width, bands) if fits else None


def _no_data(page: Any) -> float | None:
    try:
        return float(page.tags.valueof(_GDAL_NO_DATA))
    except (TypeError, ValueError):
        return None


def _read_bands(pages: Sequence[Any], chosen: Sequence[int]) -> np.ndarray:
    places = [divmod(band, _bands_on(pages[0])) for band in chosen]
    decoded = {page: _decode(pages[page]) for page in {page for page, _ in places}}
    return np.stack([decoded[page][..., band] for page, band in places], axis=-1)


def _decode(page: Any) -> np.ndarray:
    """H × W × bands."""
    ends = [start + length for start, length in zip(page.dataoffsets, page.databytecounts, strict=True)]
    # The library would fill in what is missing with zeros.
    if max(ends) > page.parent.filehandle.size or len(ends) < math.prod(page.chunked):
        raise EOFError("a part of the image is missing")
    check_decoded_size(math.prod(page.chunks) * page.dtype.itemsize, "tile", "")
    planes = page.asarray(squeeze=False, maxworkers=1)  # planes × depth × H × W × interleaved bands
    values = planes.transpose(2, 3, 0, 1, 4).reshape(page.imagelength, page.imagewidth, -1)
    if page.photometric == PHOTOMETRIC.MINISWHITE and values.dtype.kind == "u":
        return 2**page.bitspersample - 1 - values
    return values
