"""Stored pixel values → the eight bits that a model gets, through one intensity window."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from conceptlens.errors import ConceptLensError

#: The values that become black and white.
Window = tuple[float, float]

#: The ranges that cameras and programs usually write, narrowest first.
_USUAL_WINDOWS = [(0, 1), (-1, 1), *((0, 2**bits - 1) for bits in range(8, 17)), (-32768, 32767)]
#: A usual range is taken if the values span this share of it. Otherwise they would have little contrast.
_LEAST_SHARE = 0.25
#: Resampling leaves values a little outside their range.
_OVERSHOOT = 0.02
#: The percentiles that leave out dead and hot pixels.
_TAILS = (0.1, 99.9)
#: What files hold in place of a measurement, often without declaring it.
_FILL_VALUES = (-32768, -32767, -9999, 65535)
_PIXELS_MEASURED = 250_000
#: An image with fewer grey levels than this between its dark and its bright parts is flat.
FLAT_LEVELS = 16


@dataclass(frozen=True)
class PixelFormat:
    """How all images of a data set become a model's input. The default leaves ordinary images as they are."""

    #: The window for images of more than 8 bits. Without one, each such image gets a window of its own.
    range: Window | None = None
    #: The bands to read, counted from 1. Without them: an image's colours, or its first three bands.
    bands: tuple[int, ...] | None = None
    #: Whether the window is for 8-bit images too.
    windows_8_bit: bool = False
    #: What was decided, in sentences for the user. Empty if there was nothing to decide.
    note: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        if self.range is not None:
            object.__setattr__(self, "range", _checked_window(self.range))
        if self.bands is not None:
            object.__setattr__(self, "bands", _checked_bands(self.bands))

    def to_json(self) -> dict[str, Any]:
        return {key: list(each) if isinstance(each, tuple) else each for key, each in asdict(self).items()}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any] | None) -> "PixelFormat":
        return cls(**(saved or {}))


def _numbers(given: Any) -> list[float]:
    """Empty unless `given` is a number or a sequence of numbers."""
    array = np.ravel(given)
    return array.astype(float).tolist() if array.dtype.kind in "iuf" else []


def _checked_window(given: Any) -> Window:
    ends = _numbers(given)
    if len(ends) != 2 or not 0 < ends[1] - ends[0] < math.inf:
        raise ConceptLensError(
            f"--range takes the value for black and a higher one for white, such as 0,4095, not {given!r}."
        )
    return ends[0], ends[1]


def _checked_bands(given: Any) -> tuple[int, ...]:
    bands = _numbers(given)
    if not bands or not all(band >= 1 and band.is_integer() for band in bands):
        raise ConceptLensError(f"--bands takes band numbers, counted from 1, such as 3,2,1, not {given!r}.")
    return tuple(map(int, bands))


def to_8_bit(values: np.ndarray, window: Window, no_data: float | None = None) -> np.ndarray:
    """Maps the window linearly to 0…255, and clips the rest. Pixels without data become black."""
    low, high = window
    scaled = values.astype(np.result_type(values.dtype, np.float32))
    with np.errstate(over="ignore", invalid="ignore"):
        scaled -= low
        scaled *= 255 / (high - low)
        scaled += 0.5
    scaled[~_has_data(values, no_data)] = 0
    return scaled.clip(0, 255, out=scaled).astype(np.uint8)


def _has_data(values: np.ndarray, no_data: float | None) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.isfinite(values) if no_data is None else np.isfinite(values) & (values != no_data)


def measurements(values: np.ndarray, no_data: float | None = None) -> np.ndarray:
    """An even sample of an H × W × C image's values, without those that only fill a gap or a border."""
    step = math.ceil(math.sqrt(values.size / _PIXELS_MEASURED))
    sample = values[::step, ::step]
    sample = sample[_has_data(sample, no_data)].astype(np.float64)
    sample = sample[~np.isin(sample, _FILL_VALUES) & (np.abs(sample) < 1e30)]
    if len(sample) and len(rest := sample[sample > sample.min()]):
        # One value far below all others, such as the zeros around a rotated thermal image.
        gap, spread = rest.min() - sample.min(), np.ptp(rest)
        if gap > 5 * spread > 0:
            return rest
    return sample


def choose_window(images: Iterable[np.ndarray]) -> Window:
    """One window for the `measurements` of several images."""
    samples = [sample for sample in images if len(sample)]
    if not samples:
        return 0, 65535
    lows, highs = np.transpose([np.percentile(sample, _TAILS) for sample in samples])
    # One image in twenty may be clipped, so that a single overexposed frame does not darken the others.
    clipped = len(samples) // 20
    low, high = np.sort(lows)[clipped], np.sort(highs)[-1 - clipped]
    if low >= high:  # a few bright points on an even ground
        low, high = min(map(np.min, samples)), max(map(np.max, samples))
    if low >= 0 and 0 < high < 65536 and all((sample % 257 == 0).all() for sample in samples):
        return 0, 65535  # 8-bit images that were saved with 16 bits
    for black, white in _USUAL_WINDOWS:
        slack = _OVERSHOOT * (white - black)
        holds = black - slack <= low and high <= white + slack
        if holds and (low == high or high - low >= _LEAST_SHARE * (white - black)):
            return black, white
    if low == high:
        return float(low - abs(low)), float(high + abs(high))
    digits = 2 - math.floor(math.log10(high - low))  # so that the window can be stated exactly
    return round(float(low), digits), round(float(high), digits)


def is_flat(pixels: np.ndarray) -> bool:
    """Whether a uint8 image, H × W or H × W × C, has next to no contrast in any of its channels."""
    dark, bright = np.percentile(pixels, _TAILS, axis=(0, 1))
    return bool(np.max(bright - dark) < FLAT_LEVELS)
