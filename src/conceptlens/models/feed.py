"""Finds the way in which a model takes images: size, preprocessing, memory format, and batch or list."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, TypedDict

import torch
from torch import Tensor, nn

from conceptlens.errors import ConceptLensError
from conceptlens.models import preprocessing
from conceptlens.models.adapters import factory
from conceptlens.models.adapters.base import IMAGENET, UNCHANGED, Adapter, Size
from conceptlens.models.borrowing import prepare
from conceptlens.models.failures import describe
from conceptlens.models.places import Lattice
from conceptlens.models.survey import Survey, survey
from conceptlens.progress import note


class PixelOptions(TypedDict, total=False):
    #: Per input channel, on the scale of `pixel_range`. Default: the model's own.
    mean: Sequence[float] | None
    std: Sequence[float] | None
    #: The value of white before normalising. Default: 1.
    pixel_range: float | None
    bgr: bool | None
    #: In place of the four above: a function, or `file.py:function`, from a PIL image or a tensor to the input.
    preprocess: Callable[[Any], Any] | str | None


@dataclass(frozen=True)
class Feed:
    size: Size
    preprocess: preprocessing.Preprocess
    #: Where the model's input pixels lie in the image.
    frame: Lattice
    device: torch.device
    memory_format: torch.memory_format
    call: Callable[[Tensor], Any]

    def pixels(self, images: Tensor) -> Tensor:
        images = images.to(self.device, memory_format=self.memory_format)
        return self.preprocess(images).contiguous(memory_format=self.memory_format)


def _normalising(model: nn.Module, adapter: Adapter, options: PixelOptions) -> preprocessing.Preprocess:
    first = next((each for each in model.modules() if isinstance(each, nn.Conv2d)), None)
    channels = 1 if first is not None and first.in_channels == 1 else 3
    mean, std, scale = options.get("mean"), options.get("std"), options.get("pixel_range")
    if (mean is None) != (std is None):
        raise ConceptLensError("--mean and --std go together. Give both.")
    if scale is not None and not 0 < scale < float("inf"):
        raise ConceptLensError(f"--pixel-range is the value of white, such as 1 or 255, not {scale}.")
    if mean is None or std is None:
        if scale is None and adapter.normalisation is None:
            note(
                "The model does not say how its input is normalised, so ImageNet's mean and deviation are used. "
                "If it was trained otherwise, give --mean and --std, or --preprocess."
            )
        mean, std = UNCHANGED if scale else adapter.normalisation or IMAGENET
        if channels == 1:
            mean, std = [sum(mean) / len(mean)], [sum(std) / len(std)]
    elif scale is None and torch.as_tensor(mean).flatten().gt(1).any():
        raise ConceptLensError("--mean is above 1, but pixels run from 0 to 1. Add --pixel-range 255.")
    return preprocessing.normalising(mean, std, channels, options.get("bgr") or adapter.bgr, scale or 1)


def connect(
    model: nn.Module, adapter: Adapter, size: Size | None, device: torch.device, options: PixelOptions
) -> tuple[Feed, Survey]:
    """Tries the fastest way first, which nearly always works, and surveys the model in the same pass."""
    function = options.get("preprocess")
    if function is None:
        preprocess = _normalising(model, adapter, options)
    elif any(options.get(key) is not None for key in ("mean", "std", "pixel_range", "bgr")):
        raise ConceptLensError(
            "--preprocess takes the place of --mean, --std, --pixel-range and --bgr. Drop those."
        )
    elif isinstance(function, str):
        function = factory.imported(function)

    calls = (adapter.call, lambda pixels: adapter.call(list(pixels)))
    sizes = [size] if size else list(dict.fromkeys(adapter.sizes))
    failures: dict[bool, Exception] = {}
    for tried in sizes:
        frame = Lattice.spanning(tried, *tried)
        if callable(function):
            preprocess = preprocessing.calling(function, tried)
            frame = preprocessing.frame(preprocess, tried)
        for call, memory_format in product(calls, (torch.channels_last, torch.contiguous_format)):
            prepare(model, device, memory_format)
            feed = Feed(tried, preprocess, frame, device, memory_format, call)
            try:
                return feed, survey(model, call, feed.pixels(preprocessing.patterns(1, tried)), frame, tried)
            except Exception as error:
                failures[call is adapter.call] = error
    shown = " or ".join(f"{height}x{width}" for height, width in sizes)
    raise ConceptLensError(
        f"The model does not run on an image of {shown} ({describe(failures[True])}). Give the size that it takes "
        "with --size, or wrap it in a module whose forward takes one batch of images."
    ) from failures[True]
