"""What a writer is given, and what it provides."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from conceptlens.data.dataset import Dataset, LabelledImage, Region, Request, Tally
from conceptlens.data.formats import open_dataset
from conceptlens.data.writing.edits import Edits
from conceptlens.progress import track


@dataclass(frozen=True)
class Originals:
    """Labels as they are on disk now."""

    dataset: Dataset
    images: tuple[LabelledImage, ...]
    options: Mapping[str, Any]  # with which `open_dataset` opened them
    spool: Path | None = None  # holds the images that have no file of their own

    @classmethod
    def read(cls, source: Path | str, options: Mapping[str, Any], spool: Path | None = None) -> "Originals":
        dataset = open_dataset(source, spool=spool, **options)
        images = tuple(track(dataset.scan(Tally()), "Reading the labels", dataset.length))
        return cls(dataset, images, options, spool)

    @property
    def source(self) -> Path:
        assert self.dataset.source is not None  # only labels that came from files have a writer
        return self.dataset.source

    @property
    def request(self) -> Request:
        """The options as a reader takes them, for all splits."""
        images, names = self.options.get("images"), self.options.get("class_names")
        return Request(images and Path(images), class_names=Path(names) if isinstance(names, str) else names)

    @property
    def concepts(self) -> list[str]:
        """Those that are in use or that the labels list."""
        used = (region.concept for image in self.images for region in image.regions)
        return list(dict.fromkeys([*self.dataset.categories.values(), *used]))

    @property
    def label_files(self) -> list[Path]:
        return list(dict.fromkeys(image.origin.path for image in self.images if image.origin))


Polygons = list[np.ndarray]  # each n × (x, y), in pixels
Annotations = Sequence[tuple[LabelledImage, Region]]


@dataclass(frozen=True)
class Writer:
    """Writes a corrected copy of labels in one format.

    Attributes:
        folder: Fills an empty folder with the labels and their images, and returns what to give as DATA.
        file: For a format in which one file can hold all labels: that file's corrected content.
        suffixes: The endings of such a file.
        polygons: The outlines of annotations as their files give them, or None for each that has none.
    """

    folder: Callable[[Originals, Sequence[Edits], Path], Path]
    file: Callable[[Originals, Sequence[Edits]], bytes] | None = None
    suffixes: tuple[str, ...] = ()
    polygons: Callable[[Annotations], Iterable[Polygons | None]] | None = None
