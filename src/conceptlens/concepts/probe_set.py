"""Images without masks, on their way through a network: a folder of probe images, or of examples."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from conceptlens.analysis.groups import find_groups
from conceptlens.analysis.study_groups import descriptors_of
from conceptlens.data.arrays import spooled
from conceptlens.data.dataset import Tally, Unusable
from conceptlens.data.image_file import ImageFile
from conceptlens.data.image_survey import measure
from conceptlens.data.images import file_digest, list_images
from conceptlens.loce.fitting.stream import Loader
from conceptlens.models.network import Network
from conceptlens.options.pixels import PixelOptions
from conceptlens.progress import bar, note

Images = Path | str | Iterable[Any]  # a folder, or files and arrays


def distinct_files(images: Images, tally: Tally) -> list[tuple[str, Path]]:
    """Digest and path, in the order of the digests."""
    if isinstance(images, Path | str):
        paths = list_images(images)
    else:
        paths = sorted(
            Path(each).expanduser() if isinstance(each, Path | str) else spooled(each, None)
            for each in images
        )
    files: dict[str, Path] = {}
    for path in paths:
        try:
            if files.setdefault(file_digest(path), path.absolute()) != path.absolute():
                tally.add("skipped, a copy of another image", path.name)
        except Unusable as error:
            error.count(tally, path.name)
    return sorted(files.items())


class ProbeSet:
    """Reads `files` through one intensity window, and counts in the tally those that cannot be decoded."""

    def __init__(
        self,
        network: Network,
        files: list[tuple[str, Path]],
        tally: Tally,
        options: PixelOptions | None = None,
    ) -> None:
        self.network, self.tally, options = network, tally, options or {}
        paths = [path for _, path in files]
        pixel_format = measure(paths, options.get("range"), options.get("bands"), network.channels)
        if pixel_format.note:
            note(pixel_format.note)
        self.files = []
        for digest, path in files:
            try:
                self.files.append(ImageFile.at(path, digest, pixel_format))
            except Unusable as error:
                error.count(tally, path.name)
        self._read: list[ImageFile] = []
        self._descriptors: list[np.ndarray] = []

    def batches(self, purpose: str, grouped: bool = False) -> Iterator[tuple[list[ImageFile], Tensor]]:
        """With `grouped`, `groups` can be asked afterwards."""

        def skip(file: ImageFile, error: Unusable) -> None:
            error.count(self.tally, file.path.name)
            advance(1)

        with bar(purpose, len(self.files)) as advance:
            for files, pixels in Loader(self.network).batches(self.files, lambda file: file, skip):
                if grouped:
                    self._read += files
                    self._descriptors += descriptors_of(pixels.numpy())
                yield files, pixels
                advance(len(files))

    def groups(self) -> np.ndarray:
        """For each image that was read: near copies and neighbouring frames have the same number."""
        if not self._read:
            return np.empty(0, int)
        names, digests = [file.path.as_posix() for file in self._read], [file.digest for file in self._read]
        found = find_groups(np.array(self._descriptors), names, digests)
        if found.count < len(names):
            note(found.summary)
        return found.group
