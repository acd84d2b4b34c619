"""Looks at a data set's images to decide their intensity window and bands, once for all of them."""

import random
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from conceptlens.data import images
from conceptlens.data.dataset import Unusable
from conceptlens.data.intensity import PixelFormat, choose_window, measurements
from conceptlens.data.rasters import Raster
from conceptlens.errors import ConceptLensError

#: So many images of more than 8 bits are decoded to choose the window.
SAMPLE_IMAGES = 32


@dataclass
class _Headers:
    """What the files' headers say."""

    deep: list[Path] = field(default_factory=list)
    has_8_bit: bool = False
    #: With alpha, and with grey counted as three equal colours.
    most_bands: int = 0
    #: The same, of the images whose bands are not just colours.
    most_spectral_bands: int = 0


def measure(
    paths: Iterable[Path | str],
    range: Sequence[float] | None = None,
    bands: Sequence[int] | None = None,
    channels: int = 3,
    seed: int = 0,
) -> PixelFormat:
    """The format in which a model with so many `channels` gets these images.

    `range` and `bands` are the user's choices. Ordinary 8-bit images are not decoded. A file that cannot be
    read is passed over here, and is reported by whatever needs its pixels.
    """
    given = PixelFormat(range, bands)  # type: ignore[arg-type]
    shuffled = sorted(set(map(Path, paths)))
    random.Random(int(seed)).shuffle(shuffled)
    headers = _read_headers(shuffled)
    chosen = replace(given, bands=_choose_bands(given.bands, headers, channels))
    if given.range:
        chosen = replace(chosen, windows_8_bit=not headers.deep)
    elif headers.deep:
        chosen = replace(chosen, range=choose_window(_sample(path, chosen) for path in headers.deep))
    sentences = [*_window_sentences(chosen, given, headers), *_band_sentences(chosen, given, headers)]
    return replace(chosen, note=" ".join(sentences))


def _read_headers(paths: Sequence[Path]) -> _Headers:
    """Reads on until the sample is full, so that a few deep images among many others are found too."""
    headers = _Headers()
    for path in paths:
        with suppress(Unusable), images.inspected(path) as image:
            if isinstance(image, Raster):
                count = image.bands
                if not image.is_picture:
                    headers.most_spectral_bands = max(headers.most_spectral_bands, count)
            else:
                count = 4 if image.mode == "RGBA" else 3
            headers.most_bands = max(headers.most_bands, 3 if count == 1 else count)
            if isinstance(image, Raster) and image.is_deep:
                headers.deep.append(path)
            else:
                headers.has_8_bit = True
        if len(headers.deep) == SAMPLE_IMAGES:
            break
    return headers


def _choose_bands(given: tuple[int, ...] | None, headers: _Headers, channels: int) -> tuple[int, ...] | None:
    available = headers.most_bands
    if given:
        # Grey and colour are converted into each other as the model needs.
        if len(given) not in ((1, 3) if channels in (1, 3) else (channels,)):
            wanted = "one or three" if channels in (1, 3) else channels
            raise ConceptLensError(f"--bands names {len(given)} bands, but the model takes {wanted}.")
        if 0 < available < max(given):
            raise ConceptLensError(f"--bands names band {max(given)}, but the images have only {available}.")
        return given
    if channels == 3 or (channels == 1 and not headers.most_spectral_bands):
        return None
    if 0 < available < channels:
        raise ConceptLensError(
            f"The model takes {channels} channels, but the images have only {available}. Give images with "
            f"{channels} bands, such as TIFF files, or add the missing channels with --preprocess."
        )
    return tuple(range(1, channels + 1))


def _sample(path: Path, pixel_format: PixelFormat) -> np.ndarray:
    with suppress(Unusable), images.inspected(path) as raster:
        assert isinstance(raster, Raster)
        return measurements(images.band_values(raster, pixel_format.bands, path), raster.no_data)
    return np.empty(0)


def _window_sentences(chosen: PixelFormat, given: PixelFormat, headers: _Headers) -> list[str]:
    if chosen.range is None:
        return []
    window = f"{chosen.range[0]:.12g} is black and {chosen.range[1]:.12g} is white"
    if given.range:
        sentences = [f"Pixel values are scaled as --range says: {window}."]
    else:
        sentences = [
            f"The images are not 8-bit. All are scaled alike, judging by {len(headers.deep)} of them: "
            f"{window}. --range sets other values."
        ]
    if headers.deep and headers.has_8_bit:
        sentences.append("The 8-bit images among them are left as they are.")
    return sentences


def _band_sentences(chosen: PixelFormat, given: PixelFormat, headers: _Headers) -> list[str]:
    count = headers.most_spectral_bands
    if not chosen.bands and not count:
        return []
    bands = chosen.bands or ((1, 2, 1) if count == 2 else (1, 2, 3))
    listed = f"band {bands[0]}" if len(bands) == 1 else f"bands {', '.join(map(str, bands))}"
    role = {1: " as grey", 3: " as red, green and blue"}.get(len(bands), "")
    if given.bands:
        return [f"The model gets {listed}{role}, as --bands says."]
    return [
        f"The images have {count or headers.most_bands} bands. The model gets {listed}{role}. "
        "--bands chooses others."
    ]
