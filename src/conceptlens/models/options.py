"""Checks the options that say how a model is loaded and fed."""

from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import torch

from conceptlens.errors import ConceptLensError, unknown
from conceptlens.models.adapters.base import IMAGENET
from conceptlens.models.loading import factory
from conceptlens.models.sizes import LARGEST_SIDE, SMALLEST_SIDE
from conceptlens.options.model import ModelOptions

PRECISIONS = ("fp32", "bf16")
#: What to try where `Network.normalisation_guessed`, the likeliest first.
USUAL_NORMALISATIONS: dict[str, ModelOptions] = {
    "ImageNet's mean and deviation": {"mean": IMAGENET[0], "std": IMAGENET[1]},
    "pixels from 0 to 1": {"mean": [0.0], "std": [1.0]},
    "pixels from -1 to 1": {"mean": [0.5], "std": [0.5]},
    "pixels from 0 to 255": {"pixel_range": 255},
}


def _two_sides(size: Any, meaning: str) -> list[int]:
    sides = list(size) if isinstance(size, Sequence | np.ndarray) else [size, size]
    if len(sides) != 2 or not all(
        isinstance(side, Integral) and SMALLEST_SIDE <= int(side) <= LARGEST_SIDE for side in sides
    ):
        raise ConceptLensError(f"{meaning} from {SMALLEST_SIDE} to {LARGEST_SIDE}, not {size!r}.")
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
        options["size"] = _two_sides(options["size"], "The size is a height and a width")
    if "size_limits" in options:
        limits = _two_sides(options["size_limits"], "--size-limits takes a shorter and a longer side")
        options["size_limits"] = sorted(limits)
    if not options.get("fixed_size"):
        options.pop("fixed_size", None)
    elif "size_limits" in options:
        raise ConceptLensError("--fixed-size and --size-limits are two rules for the size. Drop one.")
    if "weights" in options:
        options["weights"] = str(Path(options["weights"]).expanduser().absolute())
    if "layouts" in options:
        options["layouts"] = dict(options["layouts"])
    for key in options.keys() & {"mean", "std"}:
        options[key] = torch.as_tensor(options[key], dtype=torch.float64).flatten().tolist()
    if isinstance(function := options.pop("preprocess", None), str):
        options["preprocess"] = factory.absolute(function)
    return options
