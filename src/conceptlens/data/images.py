"""Image files → pixels. Sizes are (height, width)."""

import hashlib
import io
import os
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image

from conceptlens.data.dataset import Unusable
from conceptlens.data.folders import is_file, is_folder, subfolders, walk
from conceptlens.data.text import clean_name
from conceptlens.errors import ConceptLensError
from conceptlens.files import atomic, cache_dir, digest

Size = tuple[int, int]

MAX_PIXELS = 120_000_000
MAX_IMAGE_BYTES = 2**30
SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in ("jpg", "jpeg", "jfif", "mpo", "png", "bmp", "gif", "tif", "tiff", "webp", "avif", "jp2")
) | {".ppm", ".pgm"}
# A file's content decides among these. Pillow's other decoders include one that runs Ghostscript.
_DECODERS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")
_DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, TypeError, LookupError, struct.error)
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


def describe(size: Size) -> str:
    return f"{size[0]} high and {size[1]} wide"


def check_size(size: Size, kind: str = "image") -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise Unusable(f"{kind} {_TOO_LARGE}", describe(size))


@contextmanager
def decoded(source: BinaryIO, kind: str, name: str) -> Iterator[Image.Image]:
    """The picture with its header read. Whatever goes wrong in decoding it is raised as `Unusable`."""
    try:
        with Image.open(source, formats=_DECODERS) as image:
            if image.height * image.width > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise Unusable(f"{kind} {_TOO_LARGE}", name) from None
    except ConceptLensError:
        raise
    except _DECODING_ERRORS as error:
        raise Unusable(f"{kind} damaged, cut short or in an unknown format", name) from error


class _Bounded(io.BufferedReader):
    """Pillow asks for as many bytes as a damaged chunk claims to have, and Python would allocate them."""

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size and min(size, os.fstat(self.fileno()).st_size))


@contextmanager
def opened(path: Path, kind: str = "image") -> Iterator[Image.Image]:
    if not is_file(path):
        raise Unusable(f"{kind} not found", str(path))
    length = path.stat().st_size
    if length > MAX_IMAGE_BYTES:
        raise Unusable(f"{kind} file beyond the limit of {MAX_IMAGE_BYTES >> 30} GiB", str(path))
    if length == 0:
        raise Unusable(f"{kind} file is empty", str(path))
    if not os.access(path, os.R_OK):
        raise Unusable(f"no permission to read the {kind}", str(path))
    with _Bounded(io.FileIO(path)) as file, decoded(file, kind, str(path)) as image:
        yield image


def _orientation(image: Image.Image) -> int:
    try:
        # The base method, because PNG's own decodes the whole file in search of a late EXIF block.
        value = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except _DECODING_ERRORS:
        return 1  # viewers too show an image with damaged EXIF as it is stored
    return value if isinstance(value, int) and value in _TURNS else 1


def image_sizes(path: Path) -> tuple[Size, Size]:
    """The size as displayed and as stored, from the header alone."""
    with opened(path) as image:
        size = (image.height, image.width)
        other = (image.width, image.height) if _orientation(image) >= 5 else size
        return (size, other) if image.format == "TIFF" else (other, size)  # Pillow itself turns a TIFF


def to_rgb(image: Image.Image) -> Image.Image:
    """Eight bits a channel. Deeper grey is scaled from the smallest usual range that holds it."""
    if image.mode.startswith(("I", "F")):
        values = np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0, neginf=0)
        top = float(values.max())
        ranges = (1, 255, 4095, 65535) if image.mode == "F" else (255, 4095, 65535)
        white = next((each for each in ranges if top <= each), top)
        image = Image.fromarray((values.clip(0) * (255 / white) + 0.5).astype(np.uint8))
    elif "transparency" in image.info:
        image = image.convert("RGBA")
    return image if image.mode == "RGB" else image.convert("RGB")


def read_image(path: Path | str, upright: bool = True, at_least: Size | None = None) -> Image.Image:
    """The picture in RGB, after its EXIF rotation if `upright`.

    A JPEG may come at a half, a quarter or an eighth of its size, if that is still `at_least`.
    """
    with opened(Path(path)) as image:
        orientation = _orientation(image)
        if image.format == "TIFF":
            turn = None if upright else _TURNS.get(_INVERSE.get(orientation, orientation))
        else:
            turn = _TURNS.get(orientation) if upright else None
        if at_least:
            height, width = at_least[::-1] if upright and orientation >= 5 else at_least
            _reduce(image, height, width)
        image.load()
        picture = to_rgb(image)
        return picture if turn is None else picture.transpose(turn)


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
