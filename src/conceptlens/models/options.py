"""The keywords that say how a model is loaded and fed."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import torch

from conceptlens.errors import ConceptLensError, unknown
from conceptlens.models.feed import PixelOptions
from conceptlens.models.loading import factory

PRECISIONS = ("fp32", "bf16")
SMALLEST_SIDE, LARGEST_SIDE = 4, 4096


class ModelOptions(PixelOptions, total=False):
    #: A checkpoint to load into the model.
    weights: str | Path | None
    #: Height and width. Default: about 480 × 640, or the only size that the model takes.
    size: Sequence[int] | int | None
    #: Default: a GPU if there is one.
    device: str | torch.device | None
    precision: str | None
    #: Layer name or pattern → layout, such as "BHWC" or "BNC:1+14x14", where tracing cannot establish it.
    layouts: Mapping[str, str] | None


def _size(size: Any) -> list[int]:
    sides = list(size) if isinstance(size, Sequence) else [size, size]
    if len(sides) != 2 or not all(
        isinstance(side, Integral) and SMALLEST_SIDE <= int(side) <= LARGEST_SIDE for side in sides
    ):
        raise ConceptLensError(
            f"The size is a height and a width from {SMALLEST_SIDE} to {LARGEST_SIDE}, not {size!r}."
        )
    return [int(side) for side in sides]


def portable(given: ModelOptions) -> dict[str, Any]:
    """The options, checked, as JSON that holds from any folder: without the device or a Python function."""
    for key in given.keys() - ModelOptions.__optional_keys__:
        raise unknown("option", key, sorted(ModelOptions.__optional_keys__))
    options: dict[str, Any] = {
        key: value for key, value in given.items() if value is not None and key != "device"
    }
    if options.setdefault("precision", "fp32") not in PRECISIONS:
        raise unknown("precision", options["precision"], PRECISIONS)
    if "size" in options:
        options["size"] = _size(options["size"])
    if "weights" in options:
        options["weights"] = str(Path(options["weights"]).expanduser().absolute())
    if "layouts" in options:
        options["layouts"] = dict(options["layouts"])
    for key in options.keys() & {"mean", "std"}:
        options[key] = torch.as_tensor(options[key], dtype=torch.float64).flatten().tolist()
    if isinstance(function := options.pop("preprocess", None), str):
        options["preprocess"] = factory.absolute(function)
    return options
