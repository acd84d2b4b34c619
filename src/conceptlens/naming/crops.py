"""A part of an image file, named by its content."""

import math
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from conceptlens.data.dataset import Unusable
from conceptlens.data.images import file_digest, read_image
from conceptlens.files import digest

Box = tuple[int, int, int, int]  # x0, y0, x1, y1 in pixels, the ends excluded
LEGIBLE = 64  # pixels a side, below which the encoder sees mostly blur


@dataclass(frozen=True, slots=True)
class Crop:
    path: Path
    digest: str  # of the file
    size: tuple[int, int]  # height, width, of the whole image
    box: Box
    upright: bool = True

    @property
    def key(self) -> str:
        """The same for the same pixels of the same file, wherever it lies."""
        return digest("crop", self.digest, repr((self.box, self.upright)))

    def check(self) -> None:
        """Refuses a file that is gone or has changed: its pixels must never be cached under this key."""
        if file_digest(self.path) != self.digest:
            raise Unusable("image has changed since it was analysed", str(self.path))

    def read(self, side: int = 224) -> Image.Image:
        """The crop's pixels. A large JPEG is decoded only finely enough to give `side` pixels each way."""
        self.check()
        (height, width), (x0, y0, x1, y1) = self.size, self.box
        needed = math.ceil(height * side / (y1 - y0)), math.ceil(width * side / (x1 - x0))
        image = read_image(self.path, self.upright, needed)
        scale = image.width / width
        return image.crop((int(x0 * scale), int(y0 * scale), math.ceil(x1 * scale), math.ceil(y1 * scale)))


def span(centre: float, length: float, limit: int) -> tuple[int, int]:
    """The whole pixels around `centre`, moved inwards where they would leave the image."""
    pixels = min(max(round(length), 1), limit)
    start = min(max(round(centre - pixels / 2), 0), limit - pixels)
    return start, start + pixels
