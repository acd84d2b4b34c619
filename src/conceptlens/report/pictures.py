"""The report's pictures. An image is decoded once, at the least scale that its samples need.

A sample's picture is its image's thumbnail (the scene), its mask as run lengths, which the browser draws, and
a close-up where the object is too small to be cut from the scene.
"""

import base64
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from conceptlens.data.image_file import CHANGED, ImageFile
from conceptlens.errors import ConceptLensError
from conceptlens.findings.results import Results
from conceptlens.progress import bar
from conceptlens.report.framing import framed
from conceptlens.report.page import thumbnail
from conceptlens.store.folder import StudyFolder

MAX_SAMPLES = 4000
SCENE_PIXELS = 70e6  # of all scenes together, were they square
SCENE_SIDES = (192, 448)
CLOSE_UP_SIDE = 160
PROJECTION_CELLS = 2.5e6  # of all samples and layers together
QUALITY = 60
FULL = 50_000  # bytes left. With more, a picture that does not fit is an outsize one, and the next may.


class Unavailable(ConceptLensError):
    """An image file that cannot be shown. `state` says why without naming a path."""

    def __init__(self, path: Path, state: str) -> None:
        super().__init__(
            f"{path} is {state}. Restore it, or run the study's `conceptlens fit` command again."
        )
        self.state = state


@dataclass
class Pictures:
    scenes: list[str | None] = field(default_factory=list)
    samples: dict[int, dict[str, Any]] = field(default_factory=dict)  # by row
    unavailable: dict[str, list[str]] = field(default_factory=dict)  # the images' names, by their state


def fitted_image(file: ImageFile, scale: float) -> Image.Image:
    """A sample's image at `scale` or larger, provided that the file is still the one that was fitted."""
    if not file.path.is_file():
        raise Unavailable(file.path, "missing")
    try:
        return file.read_checked(scale)
    except (ConceptLensError, OSError) as error:
        changed = getattr(error, "reason", None) == CHANGED
        raise Unavailable(file.path, "changed since the fit" if changed else "unreadable") from error


def make_pictures(folder: StudyFolder, results: Results, rows: list[int], budget: int) -> Pictures:
    """Pictures of `rows`, from the first on, until they fill `budget` bytes."""
    images: dict[tuple[str, bool], list[Any]] = {}
    for sample in framed(folder, results, rows[:MAX_SAMPLES]).itertuples():
        images.setdefault((sample.path, sample.upright), []).append(sample)
    side = int(np.clip((SCENE_PIXELS / max(len(images), 1)) ** 0.5, *SCENE_SIDES))
    pictures = Pictures()
    pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
    try:
        with bar("Making pictures", len(images)) as advance:
            for done, part in enumerate(pool.map(partial(_one_image, folder, side), images.values())):
                size = _bytes(part)
                if size <= budget:
                    budget -= size
                    _add(pictures, part)
                elif budget < FULL:
                    advance(len(images) - done)
                    break
                advance(1)
    finally:
        pool.shutdown(cancel_futures=True)
    return pictures


def projections(folder: StudyFolder, layer: str, rows: list[int]) -> dict[str, Any]:
    """The maps of `rows` in a row, a byte a cell, 128 at the threshold. Large grids are shrunk."""
    shape = folder.shape(layer)
    cells = max(len(rows), 1) * len(folder.layers) * shape.height * shape.width
    scale = min(1, (PROJECTION_CELLS / cells) ** 0.5)
    size = (ceil(shape.width * scale), ceil(shape.height * scale))
    content = bytearray()
    for start in range(0, len(rows), 1000):
        for grid in np.nan_to_num(folder.projections(layer, rows[start : start + 1000]), posinf=0, neginf=0):
            values = np.asarray(Image.fromarray(grid).resize(size, Image.Resampling.BOX))
            content += np.rint(128 + 127 * values / (np.abs(values).max() or 1)).astype(np.uint8).tobytes()
    return {"width": size[0], "height": size[1], "cells": base64.b64encode(content).decode()}


def _one_image(folder: StudyFolder, side: int, samples: list[Any]) -> Pictures:
    first = samples[0]
    windows = {sample.Index: sample.window for sample in samples}
    scene_scale = min(1, side / max(first.height, first.width))
    scales = {row: min(1, CLOSE_UP_SIDE / (right - left)) for row, (left, _, right, _) in windows.items()}
    close = {row: scale for row, scale in scales.items() if scale > 1.25 * scene_scale}
    records = {
        sample.Index: {
            "size": [int(sample.width), int(sample.height)],
            "window": windows[sample.Index],
            "mask": sample.mask.decode(),
            "closeUp": "",
        }
        for sample in samples
    }
    try:
        image = fitted_image(folder.image_file(first), max([scene_scale, *close.values()]))
    except Unavailable as error:
        return Pictures([None], records, {error.state: [first.image]})
    factors = np.tile([image.width / first.width, image.height / first.height], 2)
    for row in close:
        left, top, right, bottom = np.rint(windows[row] * factors).astype(int).tolist()
        crop = image.crop((left, top, max(right, left + 1), max(bottom, top + 1)))
        records[row]["closeUp"] = thumbnail(crop, CLOSE_UP_SIDE, QUALITY)
    return Pictures([thumbnail(image, side, QUALITY)], records)


def _bytes(part: Pictures) -> int:
    return len(part.scenes[0] or "") + sum(len(repr(record)) for record in part.samples.values())


def _add(pictures: Pictures, part: Pictures) -> None:
    for row, record in part.samples.items():
        pictures.samples[row] = {**record, "scene": len(pictures.scenes)}
    pictures.scenes += part.scenes
    for state, names in part.unavailable.items():
        pictures.unavailable.setdefault(state, []).extend(names)
