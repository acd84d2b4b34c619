"""How objects, their surroundings and their images look: light, colour and sharpness, from the pixels."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy.ndimage import uniform_filter

from conceptlens.data import masks
from conceptlens.data.dataset import Rle
from conceptlens.naming.colours import HUES

SIDE = 320  # pixels; a larger image is reduced to this length, about as fine as a model sees it
POINTS = 400  # of an object, and of its surroundings, are looked at
MARGIN = 0.5  # the surroundings reach this share of the box's size beyond it

REGION = ["brightness", "contrast", "colour", "detail", "sharpness", *HUES]
WHOLE_IMAGE = ["highlights", "shadows", "grain"]
COLUMNS = [
    *(f"{part} {name}" for part in ("object", "surroundings", "image") for name in REGION),
    *(f"image {name}" for name in WHOLE_IMAGE),
]


def appearance(image: Image.Image, objects: Sequence[Rle]) -> np.ndarray:
    """objects × `COLUMNS`. The masks may be of another scale than the image.

    Where an object fills its image, the middle stands for the object and the border for its surroundings.
    """
    image = image.copy()
    image.thumbnail((SIDE, SIDE), Image.Resampling.BOX)
    maps = _maps(image)
    height, width = maps.shape[1:]

    def at(points: np.ndarray) -> np.ndarray:
        x, y = (points * [width, height]).astype(int).clip(0, [width - 1, height - 1]).transpose(2, 0, 1)
        return maps[:, y, x]

    inside, around = (np.stack(each) for each in zip(*map(_points, objects), strict=True))
    whole = at(_spread(4 * POINTS)[None])
    shadows, highlights = np.quantile(whole[0], [0.02, 0.98])
    grain = np.quantile(whole[3], 0.25)  # even the smoothest parts of a noisy image have fine detail
    of_image = np.append(_summary(whole), [highlights, shadows, grain])
    return np.hstack([_summary(at(inside)), _summary(at(around)), np.tile(of_image, (len(objects), 1))])


def _maps(image: Image.Image) -> np.ndarray:
    """Brightness, hue in degrees, chroma, and the strength of fine and of coarse detail."""
    grey = np.asarray(image.convert("L"), np.float32) / 255
    hue, saturation, value = np.asarray(image.convert("HSV"), np.float32).transpose(2, 0, 1) / 255
    smooth = uniform_filter(grey, 3)
    fine, coarse = np.abs(grey - smooth), np.abs(smooth - uniform_filter(smooth, 7))
    return np.stack([grey, hue * 360, saturation * value, fine, coarse])


def _summary(values: np.ndarray) -> np.ndarray:
    """From maps × regions × points to regions × `REGION`."""
    grey, hue, chroma, fine, coarse = values
    nearest = (np.searchsorted(list(HUES.values()), hue, side="right") - 1) % len(HUES)
    hues = [(chroma * (nearest == each)).mean(1) for each in range(len(HUES))]
    sharpness = fine.mean(1) / (fine.mean(1) + coarse.mean(1) + 1e-6)
    return np.stack([grey.mean(1), grey.std(1), chroma.mean(1), coarse.mean(1), sharpness, *hues], 1)


def _spread(count: int) -> np.ndarray:
    """Points that cover the unit square evenly: a Fibonacci lattice."""
    steps = np.arange(count) + 0.5
    return np.stack([steps / count, steps * (5**0.5 - 1) / 2 % 1], 1)


def _points(mask: Rle) -> tuple[np.ndarray, np.ndarray]:
    """Points on the object and around its box, as shares of the image's width and height."""
    height, width = mask["size"]
    box = np.reshape(masks.box(mask), (2, 2)) / [width, height]
    outer = (box + MARGIN * (box - box[::-1])).clip(0, 1)
    if np.ptp(box, axis=0).prod() > 0.8 * np.ptp(outer, axis=0).prod():
        box = box + 0.125 * (box[::-1] - box)
    candidates = outer[0] + _spread(POINTS) * (outer[1] - outer[0])
    around = candidates[((candidates < box[0]) | (candidates > box[1])).any(1)]
    around = np.resize(around, (POINTS, 2))

    runs = masks.run_lengths(mask["counts"])
    covered = runs[1::2].cumsum()
    if covered[-1] == height * width:
        return 0.2 + 0.6 * _spread(POINTS), around
    # The k-th pixel of the mask is found from its runs, so that a large mask need not be drawn.
    wanted = ((np.arange(POINTS) + _spread(POINTS)[:, 1]) / POINTS * covered[-1]).astype(int)
    pixels = wanted + runs[::2].cumsum()[np.searchsorted(covered, wanted, side="right")]
    return (np.stack(np.divmod(pixels, height), 1) + 0.5) / [width, height], around
