"""Ways in which an image gets copied. Each takes a picture and a random generator."""

import io

import numpy as np
from PIL import Image, ImageEnhance


def recompressed(image, rng, qualities=(30, 90)):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=int(rng.integers(*qualities)))
    return Image.open(file).convert("RGB")


def resized(image, rng):
    size = np.maximum(np.array(image.size) * rng.uniform(0.4, 1.5, 2), 28).astype(int)
    return image.resize(size.tolist(), Image.Resampling.BILINEAR)


def recoloured(image, rng):
    for change in (ImageEnhance.Brightness, ImageEnhance.Contrast):
        image = change(image).enhance(rng.uniform(0.8, 1.2))
    image = ImageEnhance.Color(image).enhance(rng.uniform(0, 1.5))
    hue, saturation, value = image.convert("HSV").split()
    turn = int(rng.integers(-18, 19))  # up to 25 degrees
    return Image.merge("HSV", (hue.point(lambda h: (h + turn) % 256), saturation, value)).convert("RGB")


def flipped(image, rng):
    """Mirrored or turned by right angles."""
    return image.transpose(Image.Transpose(int(rng.integers(7))))


def cropped(image, rng):
    """Without a tenth of its width and of its height, at a random place."""
    x, y = rng.uniform(0, 0.1, 2)
    return image.crop(tuple(np.array([x, y, x + 0.9, y + 0.9]) * (image.size * 2)))


def cropped_all_round(image, rng):
    """Without a tenth on each of its four sides."""
    return image.crop(tuple(np.array([0.1, 0.1, 0.9, 0.9]) * (image.size * 2)))


def all_at_once(image, rng):
    for change in (cropped, flipped, recoloured, resized):
        image = change(image, rng)
    return recompressed(image, rng, (70, 95))


KINDS = {
    kind.__name__: kind
    for kind in (recompressed, resized, recoloured, flipped, cropped, cropped_all_round, all_at_once)
}
