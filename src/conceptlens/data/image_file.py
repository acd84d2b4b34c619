"""An image file as it was when it was analysed. Whatever needs its pixels loads them through this."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from conceptlens.data.dataset import Unusable
from conceptlens.data.images import Size, file_digest, image_sizes, read_bands, read_image
from conceptlens.data.intensity import PixelFormat

CHANGED = "image has changed since it was analysed"
AS_STORED = PixelFormat()


@dataclass(frozen=True, slots=True)
class ImageFile:
    path: Path
    digest: str  # of the file's content
    size: Size  # as the labels see it
    upright: bool = True  # whether that is after the EXIF rotation
    pixel_format: PixelFormat = AS_STORED

    @classmethod
    def at(
        cls, path: Path | str, digest: str | None = None, pixel_format: PixelFormat = AS_STORED
    ) -> "ImageFile":
        """The file as it is now, and as a viewer displays it."""
        return cls(Path(path), digest or file_digest(path), image_sizes(Path(path))[0], True, pixel_format)

    def check(self) -> None:
        """Refuses a file that is gone or has changed."""
        if file_digest(self.path) != self.digest:
            raise Unusable(CHANGED, str(self.path))

    def read(self, at_least: Size | None = None) -> Image.Image:
        """The picture. A large JPEG is decoded smaller, where that still gives `at_least`."""
        return read_image(self.path, self.upright, at_least, self.pixel_format)

    def read_bands(self, at_least: Size | None = None) -> np.ndarray:
        """The same as H × W × C, for a model that takes other bands than a picture's."""
        return read_bands(self.path, self.upright, at_least, self.pixel_format)

    def read_checked(self, scale: float = 1.0) -> Image.Image:
        """The picture at `scale` or larger, provided that the file is still the same."""
        self.check()
        return self.read((math.ceil(self.size[0] * scale), math.ceil(self.size[1] * scale)))
