"""Finds the way in which a model takes images: size, preprocessing, memory format, and batch or list."""

import math
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, TypedDict

import torch
from torch import Tensor, nn

from conceptlens.errors import ConceptLensError
from conceptlens.models import preprocessing
from conceptlens.models.adapters.base import IMAGENET, UNCHANGED, Adapter, Size
from conceptlens.models.borrowing import prepare
from conceptlens.models.failures import describe, explained
from conceptlens.models.loading import factory
from conceptlens.models.survey import Survey, survey
from conceptlens.models.tracing.positions import Lattice
from conceptlens.progress import note


class PixelOptions(TypedDict, total=False):
    #: Per input channel, on the scale of `pixel_range`. Default: the model's own.
    mean: Sequence[float] | None
    std: Sequence[float] | None
    #: The value of white before normalising. Default: 1.
    pixel_range: float | None
    bgr: bool | None
    #: In place of the four above: a function, or `file.py:function`, of a PIL image or a tensor.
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

    def in_image(self, boxes: Tensor, size: Size) -> Tensor:
        """From shares of the model's input, which has `size`, to shares of the image."""
        start, end = self.frame.at(-0.5, -0.5), self.frame.at(size[0] - 0.5, size[1] - 0.5)
        offset, scale = (
            boxes.new_tensor([each.imag / self.size[1], each.real / self.size[0]] * 2)
            for each in (start, end - start)
        )
        return offset + boxes * scale


def _statistics(adapter: Adapter, options: PixelOptions) -> tuple[Sequence[float], Sequence[float]]:
    mean, std, scale = options.get("mean"), options.get("std"), options.get("pixel_range")
    if scale is not None and not 0 < scale < math.inf:
        raise ConceptLensError(f"--pixel-range is the value of white, such as 1 or 255, not {scale}.")
    if mean is not None and std is not None:
        if scale is None and max(mean, default=0) > 1:
            raise ConceptLensError("--mean is above 1, but pixels run from 0 to 1. Add --pixel-range 255.")
        return mean, std
    if mean is not None or std is not None:
        raise ConceptLensError("--mean and --std go together. Give both.")
    if scale is None and adapter.normalisation is None:
        note(
            "The model does not say how its input is normalised, so ImageNet's mean and deviation are used. "
            "If it was trained otherwise, give --mean and --std, or --preprocess."
        )
    return UNCHANGED if scale else adapter.normalisation or IMAGENET


def _preprocessings(
    model: nn.Module, adapter: Adapter, sizes: Sequence[Size], options: PixelOptions
) -> Iterator[tuple[Size, preprocessing.Preprocess, Lattice]]:
    """The likeliest first."""
    if (function := options.get("preprocess")) is not None:
        if any(options.get(key) is not None for key in ("mean", "std", "pixel_range", "bgr")):
            raise ConceptLensError(
                "--preprocess replaces --mean, --std, --pixel-range and --bgr. Drop those."
            )
        function = factory.imported(function) if isinstance(function, str) else function
        for size in sizes:
            preprocess = preprocessing.calling(function, size)
            yield size, preprocess, preprocessing.frame(preprocess, size)
        return
    mean, std = _statistics(adapter, options)
    first = next((each for each in model.modules() if isinstance(each, nn.Conv2d)), None)
    bgr, scale = options.get("bgr") or adapter.bgr, options.get("pixel_range") or 1
    for grey, size in product((True, False) if first and first.in_channels == 1 else (False, True), sizes):
        yield size, preprocessing.normalising(mean, std, grey, bgr, scale), Lattice.spanning(size, *size)


def connect(
    model: nn.Module, adapter: Adapter, sizes: Sequence[Size], device: torch.device, options: PixelOptions
) -> tuple[Feed, Survey]:
    """Tries the fastest way first, which nearly always works, and surveys the model in the same pass."""
    calls = (adapter.call, lambda pixels: adapter.call(list(pixels)))
    failures = []
    for size, preprocess, frame in _preprocessings(model, adapter, sizes, options):
        for call, memory_format in product(calls, (torch.channels_last, torch.contiguous_format)):
            with explained(f"Cannot put the model on {device}"):
                prepare(model, device, memory_format)
            feed = Feed(size, preprocess, frame, device, memory_format, call)
            try:
                return feed, survey(model, call, feed.pixels(preprocessing.patterns(1, size)), frame, size)
            except Exception as error:
                traceback.clear_frames(error.__traceback__)  # they hold the activations
                failures.append(error)
    shown = " or ".join(f"{height}x{width}" for height, width in sizes)
    cause = failures[1]  # of the plainest way: one contiguous batch
    raise ConceptLensError(
        f"The model does not run on an image of {shown} ({describe(cause)}). Give the size that it takes "
        "with --size, or wrap it in a module whose forward takes one batch of images."
    ) from cause
