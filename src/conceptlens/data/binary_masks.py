"""Masks of one object colour on black: at any depth, with soft edges, or as JPEG."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from conceptlens.data.dataset import Unusable
from conceptlens.data.id_maps import deep_pixels
from conceptlens.data.images import inspected
from conceptlens.data.rasters import Raster

WHITES = (255, 2**15 - 1, 2**16 - 1, 2**31 - 1)
_DIMMEST = 64  # below this, the values under the highest are ids and no shades
_PROBES = 20_000  # pixels


@dataclass(frozen=True)
class Tones:
    """A mask's pixels, H × W × 1 if it is grey and else H × W × 3. `lossy` ones are only near their value."""

    pixels: np.ndarray
    lossy: bool = False

    @property
    def brightness(self) -> np.ndarray:
        red, *others = self.pixels.transpose(2, 0, 1)
        return np.maximum(red, np.maximum(*others)) if others else red


def _picture_pixels(image: Image.Image) -> np.ndarray:
    if len(image.getbands()) > 1:
        return _without_alpha(np.asarray(image.convert("RGBA")))
    white_first = image.mode == "P" and (image.getpalette() or [])[:3] == [255, 255, 255]
    if white_first and _is_grey(colours := np.asarray(image.convert("RGB"))):
        return colours  # an optimiser has sorted the palette, so its ids mean nothing
    return np.asarray(image)


def read_tones(path: Path) -> Tones:
    with inspected(path, "mask") as image:
        if isinstance(image, Raster):
            pixels, lossy = deep_pixels(image, path), False
        else:
            pixels, lossy = _picture_pixels(image), image.format == "JPEG"
    if pixels.dtype.kind == "b":
        pixels = np.where(pixels, np.uint8(255), np.uint8(0))
    elif pixels.dtype.kind == "f":
        pixels = np.nan_to_num(pixels, posinf=0, neginf=0).clip(-1, 2**30)
        lossy = bool((pixels % 1).any())
        pixels = (pixels * (255 if lossy and pixels.max() <= 1 else 1)).round().astype(np.int32)
    if pixels.ndim == 3 and _is_grey(pixels):
        pixels = pixels[..., 0]
    return Tones(np.atleast_3d(pixels), lossy or _was_jpeg(pixels))


def _was_jpeg(pixels: np.ndarray) -> bool:
    """Whether white is spread over many shades, as in a JPEG that was saved again in a lossless format."""
    if pixels.dtype != np.uint8 or pixels.ndim != 2 or not ((pixels >= 224) & (pixels < 255)).any():
        return False
    counts = np.bincount(pixels.ravel(), minlength=256)
    return bool(np.count_nonzero(counts[224:]) > 4 and counts[32:224].sum() < counts[224:].sum())


def _is_grey(pixels: np.ndarray) -> bool:
    return bool((pixels[..., :1] == pixels[..., 1:]).all())


def _without_alpha(pixels: np.ndarray) -> np.ndarray:
    """The colours, or the alpha channel of a cut-out, whose colours do not show the object."""
    colours, alpha = pixels[..., :3], pixels[..., 3]
    if alpha.min() == 0 and (colours[alpha == 0].any() or not colours.any()):
        return alpha
    return colours


def _white(tones: Tones) -> np.ndarray:
    """The brightest colour. In a lossy mask it is the usual one among the bright."""
    brightness = tones.brightness
    if not tones.lossy:
        return tones.pixels[np.unravel_index(brightness.argmax(), brightness.shape)].astype(np.int64)
    white = np.median(tones.pixels[brightness >= brightness.max() / 2], axis=0).astype(np.int64)
    return np.where(white >= 224, 255, white)


def has_edges(tones: Tones) -> bool:
    """Whether there are shades between black and the brightest."""
    brightness = tones.brightness
    return bool(((brightness > 0) & (brightness < brightness.max())).any())


def _around(brightness: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For some of the chosen pixels: their value, and the lowest and highest in the 3 × 3 pixels around."""
    places = np.flatnonzero(chosen)
    rows, columns = np.divmod(places[:: len(places) // _PROBES + 1], brightness.shape[1])
    steps = np.array([-1, 0, 1])[:, None]
    near_rows = (rows + steps).clip(0, brightness.shape[0] - 1)
    near_columns = (columns + steps).clip(0, brightness.shape[1] - 1)
    near = brightness[near_rows[:, None], near_columns[None]].astype(np.int64)
    return near[1, 1], near.min(axis=(0, 1)), near.max(axis=(0, 1))


def _has_second_area(tones: Tones, white: np.ndarray) -> bool:
    """Whether something other than black and `white` is an area of its own, and not the edge between them."""
    brightness, top = tones.brightness, int(white.max())
    if len(white) == 3 or tones.pixels.shape[2] == 3:
        bright = tones.pixels[brightness > top / 2]
        off_hue = np.abs(bright / bright.max(axis=1, keepdims=True) - white / top).max(axis=1)
        tolerance, share = (0.35, 0.2) if tones.lossy else (0.05, 0)
        if len(bright) and np.mean(off_hue > tolerance) > share:
            return True
    margin = top // 8 if tones.lossy else 0
    between = (brightness > margin) & (brightness < top - margin)
    if not between.any():
        return bool(brightness.max() > top and not tones.lossy)
    if tones.lossy and between.mean() > 0.25:
        return True
    _, lowest, highest = _around(brightness, between)
    return bool(np.mean(highest - lowest <= margin // 8) > 0.3)


def _shades_are_edges(sample: Sequence[Tones], top: int) -> bool:
    """Whether the shades lie on slopes from black to white, as a thin class's pixels do not, or are few."""
    shades = black = bright = middle = slopes = 0
    for brightness in (tones.brightness for tones in sample if not tones.lossy):
        black += int(np.sum(brightness == 0))
        bright += int(np.sum(brightness == top))
        shades += int(np.sum((brightness != 0) & (brightness != top)))
        value, lowest, highest = _around(brightness, (brightness > top / 8) & (brightness < top * 7 / 8))
        middle += len(value)
        slopes += int(np.sum((lowest < value) & (value < highest)))
    few = 100 * shades < min(black, bright)
    return not shades or (top >= _DIMMEST and (few or slopes > middle / 2))


def common_white(sample: Sequence[Tones]) -> np.ndarray | None:
    """The object's colour, as one grey or as RGB, if all of these masks are binary in that colour."""
    # Data sets that were put together from several hold masks of 0 and 1 beside masks of 0 and 255.
    others = [tones for tones in sample if tones.pixels.max() != 1]
    if len(others) >= 2 and all(tones.pixels.max() in WHITES or tones.lossy for tones in others):
        sample = others
    if not sample:
        return None
    white = max(map(_white, sample), key=np.max)
    top = int(white.max())
    if top < (_DIMMEST if any(tones.lossy for tones in sample) else 1):
        return None
    if any(_has_second_area(tones, white) for tones in sample) or not _shades_are_edges(sample, top):
        return None
    return white


def foreground(tones: Tones, white: np.ndarray | None) -> np.ndarray:
    """The object's pixels. Without the data set's `white`, every area that is not black belongs to it."""
    brightness = tones.brightness
    if brightness.max() <= 1 and not tones.lossy:
        return brightness > 0
    if white is None:
        own = np.array([max(int(brightness.max()), _DIMMEST)])
        soft = tones.lossy or not _has_second_area(Tones(brightness[..., None]), own)
        return brightness > (own[0] / 2 if soft and brightness.max() >= _DIMMEST else 0)
    if _has_second_area(tones, white):
        raise Unusable(
            "mask with a second value, where the others are binary",
            "say what is meant with --mask-values classes or --mask-values binary",
        )
    return brightness > white.max() / 2
