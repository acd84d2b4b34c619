"""A part of an image file, named by its content."""

import math
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from conceptlens.data.image_file import AS_STORED, ImageFile
from conceptlens.files import digest

Box = tuple[int, int, int, int]  # x0, y0, x1, y1 in pixels, the ends excluded
LEGIBLE = 64  # pixels a side, below which the encoder sees mostly blur


@dataclass(frozen=True, slots=True)
class Crop:
    image: ImageFile
    box: Box

    @classmethod
    def whole(cls, image: ImageFile) -> "Crop":
        return cls(image, (0, 0, image.size[1], image.size[0]))

    @property
    def path(self) -> Path:
        return self.image.path

    @property
    def key(self) -> str:
        """The same for the same pixels of the same file, wherever it lies."""
        pixels = self.image.pixel_format
        window = [] if pixels == AS_STORED else [repr((pixels.range, pixels.bands, pixels.windows_8_bit))]
        return digest("crop", self.image.digest, repr((self.box, self.image.upright)), *window)

    def read(self, side: int = 224) -> Image.Image:
        """The crop's pixels. A large JPEG is decoded only finely enough to give `side` pixels each way."""
        width, (x0, y0, x1, y1) = self.image.size[1], self.box
        image = self.image.read_checked(side / min(y1 - y0, x1 - x0))
        scale = image.width / width
        return image.crop((int(x0 * scale), int(y0 * scale), math.ceil(x1 * scale), math.ceil(y1 * scale)))


def span(centre: float, length: float, limit: int) -> tuple[int, int]:
    """The whole pixels around `centre`, moved inwards where they would leave the image."""
    pixels = min(max(round(length), 1), limit)
    start = min(max(round(centre - pixels / 2), 0), limit - pixels)
    return start, start + pixels
