"""Lets other features take what they need from the one pass that a fit makes over the images."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np

from conceptlens.data.dataset import LabelKind, LabelledImage
from conceptlens.data.image_file import ImageFile
from conceptlens.data.intensity import PixelFormat
from conceptlens.loce.settings import FitSettings
from conceptlens.store.image_arrays import ImageArrays, ImageArrayWriter

if TYPE_CHECKING:
    from torch import Tensor

    from conceptlens.loce.whitening import Whitening
    from conceptlens.models.network import Network
    from conceptlens.models.predictions.values import Prediction

Need = Literal["pixels", "grids", "predictions"]


@dataclass(frozen=True)
class Seen:
    """A batch of images of one input size, with what the pass made of them."""

    files: Sequence[ImageFile]
    pixels: Tensor  # uint8, B × C × H × W
    grids: Mapping[str, Tensor]  # by layer, B × C × h × w; empty if nothing needs them
    predictions: Sequence[Prediction]  # empty if nothing needs them
    whitenings: Mapping[str, Whitening]  # by layer; empty under a recipe that has none


class Collector(Protocol):
    """On Ray, each worker gets a copy."""

    name: str
    needs: Need

    def lacks(self, files: Sequence[ImageFile]) -> list[bool]:
        """Which images it has to see. It may be shown others too."""

    def add(self, seen: Seen) -> None: ...

    def flush(self) -> None:
        """Stores what it still holds. This is also called when a run ends in an error."""


@dataclass(frozen=True)
class Occasion:
    """The fit that is about to run."""

    study: Path
    network: Network
    layers: Sequence[str]
    settings: FitSettings
    kind: LabelKind
    images: Sequence[LabelledImage]
    group_by: str | None
    categories: Mapping[int | str, str]
    concepts: Sequence[str] | None  # the filter, if there is one
    pixel_format: PixelFormat
    new: bool  # whether the study has no fit yet


#: Gives a feature's collector, or None if it needs nothing of this fit.
Offer = Callable[[Occasion], Collector | None]
#: For a new study: how the model is fed instead, as arguments of `Network.variant`.
FeedingChoice = Callable[[Occasion], Mapping[str, Any]]


class ArrayCollector:
    """Keeps what `collect` makes of each image. `ImageArrays(study, name)` reads it."""

    def __init__(
        self,
        study: Path,
        name: str,
        needs: Need,
        collect: Callable[[Seen], Sequence[Mapping[str, np.ndarray]]],
    ) -> None:
        self.study, self.name, self.needs, self.collect = study, name, needs, collect
        self._writer = ImageArrayWriter(study, name)

    def lacks(self, files: Sequence[ImageFile]) -> list[bool]:
        kept = ImageArrays(self.study, self.name)
        return [file not in kept for file in files]

    def add(self, seen: Seen) -> None:
        for file, arrays in zip(seen.files, self.collect(seen), strict=True):
            self._writer.add(file, arrays)

    def flush(self) -> None:
        self._writer.flush()
