"""Arrays that a feature keeps for each image of a study, because they cost a pass over the images.

They are kept by image content, so an edited label costs no pass. Files are mapped into memory, not read.
"""

import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from conceptlens.data.image_file import ImageFile
from conceptlens.files import atomic, digest

FOLDER = "per-image"
SHARD_BYTES, SHARD_SECONDS = 32 * 2**20, 60


def _prefix(image: ImageFile) -> str:
    return image.digest if image.upright else f"{image.digest}.stored"


class ImageArrays:
    """What one feature has kept under `name`. A damaged file counts as absent, so the next fit makes it."""

    def __init__(self, study: Path, name: str) -> None:
        self.folder = study / FOLDER / name

    def __contains__(self, image: ImageFile) -> bool:
        return _prefix(image) in self._places

    def get(self, image: ImageFile) -> dict[str, np.ndarray] | None:
        if image not in self:
            return None
        file, names = self._places[_prefix(image)]
        return {name: file.get_tensor(f"{_prefix(image)}/{name}") for name in names}

    @cached_property
    def _places(self) -> dict[str, tuple[Any, list[str]]]:
        """For each image, its open file and the names of its arrays."""
        places: dict[str, tuple[Any, list[str]]] = {}
        for path in sorted(self.folder.glob("[!.]*.safetensors")):
            with suppress(SafetensorError):
                file = safe_open(path, "numpy")
                for key in file.keys():  # noqa: SIM118 (it is no dict)
                    prefix, name = key.split("/", 1)
                    owner, names = places.setdefault(prefix, (file, []))
                    if owner is file:
                        names.append(name)
        return places


class ImageArrayWriter:
    """Adds to `ImageArrays`. Several processes may do so at once."""

    def __init__(self, study: Path, name: str) -> None:
        self.folder = study / FOLDER / name
        self._waiting: dict[str, np.ndarray] = {}
        self._bytes, self._since = 0, time.monotonic()

    def add(self, image: ImageFile, arrays: Mapping[str, np.ndarray]) -> None:
        if not self._waiting:
            self._since = time.monotonic()
        for name, values in arrays.items():
            self._waiting[f"{_prefix(image)}/{name}"] = np.ascontiguousarray(values)
            self._bytes += values.nbytes
        if self._bytes > SHARD_BYTES or time.monotonic() - self._since > SHARD_SECONDS:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            self.folder.mkdir(parents=True, exist_ok=True)
            with atomic(self.folder / f"{digest(*self._waiting)}.safetensors") as temporary:
                temporary.write_bytes(save(self._waiting))
        self._waiting, self._bytes = {}, 0
