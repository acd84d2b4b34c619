"""Image files → pixels. Sizes are (height, width)."""

import hashlib
import io
import logging
import os
import struct
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import tifffile
from PIL import ExifTags, Image

from conceptlens.data import other_images, tiff
from conceptlens.data.dataset import Unusable
from conceptlens.data.folders import is_file, is_folder, subfolders, walk
from conceptlens.data.intensity import PixelFormat, choose_window, measurements, to_8_bit
from conceptlens.data.rasters import Raster, deep_raster
from conceptlens.data.text import clean_name
from conceptlens.errors import ConceptLensError
from conceptlens.files import atomic, cache_dir, digest

Size = tuple[int, int]

MAX_PIXELS = 120_000_000
MAX_IMAGE_BYTES = 2**30
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".mpo", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".jp2"}
    | {".ppm", ".pgm"}
    | {".heic", ".heif"}  # not read, but found, so that the user is told to convert them
)
# A file's content decides among these. Pillow's other decoders include one that runs Ghostscript.
_DECODERS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")
_DECODING_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    TypeError,
    LookupError,
    RuntimeError,
    struct.error,
    ImportError,  # Ultralytics replaces `Image.open` by one that imports a plugin for unknown files
)
_TOO_LARGE = f"beyond the limit of {MAX_PIXELS // 10**6} million pixels"
# EXIF orientation → what makes the stored pixels upright. From 5 on, height and width change places.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_INVERSE = {6: 8, 8: 6}

# Pillow warns of an attack from 89 million pixels on, which today's cameras exceed. MAX_PIXELS guards here.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# It also warns of each odd tag of a file, without naming the file. A fault that matters raises an error.
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")
logging.getLogger("PIL.TiffImagePlugin").addHandler(logging.NullHandler())


def describe(size: Size) -> str:
    return f"{size[0]} high and {size[1]} wide"


def check_size(size: Size, kind: str = "image") -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise Unusable(f"{kind} {_TOO_LARGE}", describe(size))


@contextmanager
def _decoding(source: BinaryIO, kind: str, name: str) -> Iterator[None]:
    """Raises whatever goes wrong in decoding a file as `Unusable`."""
    try:
        yield
    except Image.DecompressionBombError:
        raise Unusable(f"{kind} {_TOO_LARGE}", name) from None
    except ConceptLensError:
        raise
    except _DECODING_ERRORS as error:
        source.seek(0)
        cause = other_images.diagnose(source.read(other_images.HEADER_BYTES))
        raise Unusable(f"{kind} {cause or 'damaged, cut short or in an unknown format'}", name) from error


@contextmanager
def decoded(source: BinaryIO, kind: str, name: str) -> Iterator[Image.Image]:
    """The picture with its header read. Whatever goes wrong in decoding it is raised as `Unusable`."""
    with _decoding(source, kind, name), Image.open(source, formats=_DECODERS) as image:
        if image.height * image.width > MAX_PIXELS:
            raise Image.DecompressionBombError
        yield image


class _Bounded(io.BufferedReader):
    """Pillow asks for as many bytes as a damaged chunk claims to have, and Python would allocate them."""

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size and min(size, os.fstat(self.fileno()).st_size))


def _open_file(path: Path, kind: str) -> _Bounded:
    if not is_file(path):
        raise Unusable(f"{kind} not found", str(path))
    length = path.stat().st_size
    if length > MAX_IMAGE_BYTES:
        raise Unusable(f"{kind} file beyond the limit of {MAX_IMAGE_BYTES >> 30} GiB", str(path))
    if length == 0:
        raise Unusable(f"{kind} file is empty", str(path))
    if not os.access(path, os.R_OK):
        raise Unusable(f"no permission to read the {kind}", str(path))
    return _Bounded(io.FileIO(path))


@contextmanager
def opened(path: Path, kind: str = "image") -> Iterator[Image.Image]:
    """The file as Pillow reads it. `inspected` also takes the files that Pillow cuts to 8 bits or refuses."""
    with _open_file(path, kind) as file, decoded(file, kind, str(path)) as image:
        yield image


@contextmanager
def inspected(path: Path, kind: str = "image") -> Iterator[Image.Image | Raster]:
    """The file with its header read: an ordinary 8-bit picture as Pillow's image, any other as a `Raster`."""
    name = str(path)
    with _open_file(path, kind) as file:
        if file.peek(4).startswith(tiff.SIGNATURES):
            with _decoding(file, kind, name), tiff.opened(file, kind, name) as raster:
                if raster:
                    if raster.size[0] * raster.size[1] > MAX_PIXELS:
                        raise Image.DecompressionBombError
                    yield raster
                    return
        with decoded(file, kind, name) as image:
            # Pillow itself turns a TIFF.
            orientation = 1 if image.format == "TIFF" else _orientation(image)
            yield deep_raster(image, file, orientation, kind, name) or image


def _orientation(image: Image.Image) -> int:
    try:
        # The base method, because PNG's own decodes the whole file in search of a late EXIF block.
        value = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except _DECODING_ERRORS:
        return 1  # viewers too show an image with damaged EXIF as it is stored
    return value if isinstance(value, int) and value in _TURNS else 1


def image_sizes(path: Path) -> tuple[Size, Size]:
    """The size as displayed and as stored, from the header alone."""
    with inspected(path) as image:
        if isinstance(image, Raster):
            return image.size[::-1] if image.orientation >= 5 else image.size, image.size
        size = (image.height, image.width)
        other = (image.width, image.height) if _orientation(image) >= 5 else size
        return (size, other) if image.format == "TIFF" else (other, size)  # Pillow itself turns a TIFF


def to_rgb(image: Image.Image) -> Image.Image:
    """Eight bits a channel. Deeper grey gets a window of its own."""
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        image = Image.fromarray(to_8_bit(values, choose_window([measurements(values)])))
    elif "transparency" in image.info:
        image = image.convert("RGBA")
    return image if image.mode == "RGB" else image.convert("RGB")


def read_image(
    path: Path | str,
    upright: bool = True,
    at_least: Size | None = None,
    pixel_format: PixelFormat | None = None,
) -> Image.Image:
    """The picture in RGB, after its EXIF rotation if `upright`. Of more bands, it shows the first three.

    A JPEG may come at a half, a quarter or an eighth of its size, if that is still `at_least`.
    """
    bands = _read(Path(path), upright, at_least, pixel_format or PixelFormat())
    if isinstance(bands, Image.Image):
        return bands
    return Image.merge("RGB", (bands * 3)[:3])


def read_bands(
    path: Path | str,
    upright: bool = True,
    at_least: Size | None = None,
    pixel_format: PixelFormat | None = None,
) -> np.ndarray:
    """Like `read_image`, but uint8 H × W × C with all chosen bands. Grey comes as three equal ones."""
    bands = _read(Path(path), upright, at_least, pixel_format or PixelFormat())
    if isinstance(bands, Image.Image):
        return np.array(bands)
    return np.dstack([np.asarray(band) for band in (bands * 3 if len(bands) == 1 else bands)])


def _read(
    path: Path, upright: bool, at_least: Size | None, pixel_format: PixelFormat
) -> Image.Image | list[Image.Image]:
    """An RGB picture where the format changes nothing, and otherwise a grey one for each band."""
    with inspected(path) as image:
        if isinstance(image, Image.Image):
            keep_alpha = image.mode == "RGBA" and max(pixel_format.bands or [0]) > 3
            picture = _read_picture(image, upright, at_least, keep_alpha)
            if not pixel_format.bands and not pixel_format.windows_8_bit:
                return picture
            image = _as_raster(picture)
        values = band_values(image, pixel_format.bands, path)
    planes = list(np.moveaxis(values, 2, 0))
    if image.is_deep or pixel_format.windows_8_bit:
        window = pixel_format.range or choose_window([measurements(values, image.no_data)])
        planes = [to_8_bit(plane, window, image.no_data) for plane in planes]
    bands = [Image.fromarray(plane) for plane in planes]
    turn = _TURNS.get(image.orientation) if upright else None
    return bands if turn is None else [band.transpose(turn) for band in bands]


def _read_picture(image: Image.Image, upright: bool, at_least: Size | None, keep_alpha: bool) -> Image.Image:
    orientation = _orientation(image)
    if image.format == "TIFF":
        turn = None if upright else _TURNS.get(_INVERSE.get(orientation, orientation))
    else:
        turn = _TURNS.get(orientation) if upright else None
    if at_least:
        height, width = at_least[::-1] if upright and orientation >= 5 else at_least
        _reduce(image, height, width)
    image.load()
    picture = image if keep_alpha else to_rgb(image)
    return picture if turn is None else picture.transpose(turn)


def _as_raster(picture: Image.Image) -> Raster:
    values = np.asarray(picture)
    size = (picture.height, picture.width)
    return Raster(size, values.shape[2], True, False, lambda chosen: values[..., list(chosen)])


def band_values(raster: Raster, bands: Sequence[int] | None, path: Path) -> np.ndarray:
    """H × W × C stored values of the bands, which are counted from 1, or of the file's default ones."""
    bands = bands or raster.default_bands()
    if raster.bands == 1 and max(bands) <= 3:  # grey among colour images
        bands = [1] * len(bands)
    if max(bands) > raster.bands:
        raise Unusable(f"image has no band {max(bands)}", f"{path} has {raster.bands}")
    return raster.read([band - 1 for band in bands])


def _reduce(image: Image.Image, height: int, width: int) -> None:
    """Only by a factor that divides both sides, or the image would shift against its mask."""
    for factor in (8, 4, 2):
        divides = image.height % factor == image.width % factor == 0
        if divides and image.height >= height * factor and image.width >= width * factor:
            image.draft(None, (image.width // factor, image.height // factor))
            return


def file_digest(path: Path | str) -> str:
    """A 128-bit name for the file's content."""
    if not is_file(Path(path)):
        raise Unusable("image not found", str(path))
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def spool_file(content: bytes, suffix: str, spool: Path | None) -> Path:
    """Gives an image that has no file one, named by its content, in `spool` or else in the cache."""
    folder = spool or cache_dir("images")
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{digest(content)}{suffix}"
    if not is_file(path):
        with atomic(path) as temporary:
            temporary.write_bytes(content)
    return path


def spool_values(values: np.ndarray, spool: Path | None) -> Path:
    """Gives an H × W or H × W × C array a file that keeps its depth and all its bands."""
    buffer, bands = io.BytesIO(), values.shape[2] if values.ndim == 3 else 1
    tifffile.imwrite(
        buffer,
        values.reshape(values.shape[:2]) if bands == 1 else values,
        photometric="rgb" if bands == 3 else "minisblack",
        planarconfig=None if bands == 1 else "contig",
        metadata=None,
        software=False,
    )
    return spool_file(buffer.getvalue(), ".tif", spool)


def list_images(folder: Path | str) -> list[Path]:
    """The images in a folder and below it, by name, without hidden files."""
    if not is_folder(Path(folder)):
        raise ConceptLensError(f"{folder} is not a folder. Give a folder of images.")
    return sorted(walk(Path(folder), SUFFIXES))


def class_folders(folder: Path | str) -> dict[str, list[Path]]:
    """For each subfolder that holds images, its name and its images. Empty if there is none."""
    if not is_folder(Path(folder)):
        raise ConceptLensError(f"{folder} is not a folder. Give a folder with one subfolder per class.")
    classes: dict[str, list[Path]] = {}
    for each in subfolders(Path(folder)):
        if images := list_images(each):
            classes.setdefault(clean_name(each.name), []).extend(images)
    return classes
