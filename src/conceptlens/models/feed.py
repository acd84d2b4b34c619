"""Finds the way in which a model takes images: size, preprocessing, memory format, and batch or list."""

import math
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from conceptlens.errors import ConceptLensError
from conceptlens.models import devices, preprocessing
from conceptlens.models.adapters.base import IMAGENET, UNCHANGED, Adapter
from conceptlens.models.borrowing import prepare
from conceptlens.models.failures import describe, explained
from conceptlens.models.loading import factory
from conceptlens.models.preprocessing import Preprocess
from conceptlens.models.sizes import Size
from conceptlens.models.survey import Survey, survey
from conceptlens.models.tracing.positions import Lattice
from conceptlens.options.model import ModelOptions


@dataclass(frozen=True)
class Feed:
    """How uint8 images of one size get into the model."""

    model: nn.Module
    size: Size
    #: Those of the images. A model with one input channel is fed three, which are turned to grey.
    channels: int
    preprocess: Preprocess
    #: Whether `preprocess` is a user's function, which may resize and pad.
    custom: bool
    device: torch.device
    memory_format: torch.memory_format
    adapter: Adapter
    #: Whether the model takes a list of images in place of a batch.
    takes_list: bool

    def at(self, size: Size) -> "Feed":
        return replace(self, size=size)

    @cached_property
    def frame(self) -> Lattice:
        """Where the model's input pixels lie in the image."""
        if self.custom:
            return preprocessing.frame(self.preprocess, self.size, self.channels)
        return Lattice.spanning(self.size, *self.size)

    def patterns(self, count: int) -> Tensor:
        return preprocessing.patterns(count, self.size, self.channels)

    def pixels(self, images: Tensor) -> Tensor:
        images = images.to(self.device, memory_format=self.memory_format)
        return self.preprocess(images).contiguous(memory_format=self.memory_format)

    def call(self, pixels: Tensor) -> Any:
        with self.adapter.expecting(self.size):
            return self.adapter.call(list(pixels) if self.takes_list else pixels)

    def image_box(self, input_size: Size) -> tuple[float, float, float, float]:
        """The part of the model's input that the image fills: x0, y0, x1, y1, as shares."""
        corner = self.frame.at(-0.5, -0.5)
        span = self.frame.at(input_size[0] - 0.5, input_size[1] - 0.5) - corner
        height, width = self.size
        return (
            -corner.imag / span.imag,
            -corner.real / span.real,
            (width - corner.imag) / span.imag,
            (height - corner.real) / span.real,
        )


def _statistics(adapter: Adapter, options: ModelOptions, channels: int) -> tuple[Sequence[float], ...]:
    """The mean and the deviation."""
    mean, std, scale = options.get("mean"), options.get("std"), options.get("pixel_range")
    if scale is not None and not 0 < scale < math.inf:
        raise ConceptLensError(f"--pixel-range is the value of white, such as 1 or 255, not {scale}.")
    if mean is not None and std is not None:
        if scale is None and max(mean, default=0) > 1:
            raise ConceptLensError("--mean is above 1, but pixels run from 0 to 1. Add --pixel-range 255.")
        return mean, std
    if mean is not None or std is not None:
        raise ConceptLensError("--mean and --std go together. Give both.")
    own = UNCHANGED if scale else adapter.normalisation or IMAGENET
    return tuple(preprocessing.for_channels(values, channels) for values in own)


def _first_channels(model: nn.Module) -> int:
    """Those of the first convolution, which are usually, but not always, those of the model's input."""
    return next((each.in_channels for each in model.modules() if isinstance(each, nn.Conv2d)), 3)


def _preprocessings(
    first_channels: int, adapter: Adapter, sizes: Sequence[Size], options: ModelOptions
) -> Iterator[tuple[Size, int, Preprocess]]:
    """Each with its size and the images' channels, the likeliest first."""
    counts = [3] if first_channels in (1, 3) else [3, first_channels]
    if (function := options.get("preprocess")) is not None:
        if any(options.get(key) is not None for key in ("mean", "std", "pixel_range", "bgr")):
            raise ConceptLensError(
                "--preprocess replaces --mean, --std, --pixel-range and --bgr. Drop those."
            )
        function = factory.imported(function) if isinstance(function, str) else function
        yield from preprocessing.calling(function, sizes, counts)
        return
    bgr, scale = options.get("bgr") or adapter.bgr, options.get("pixel_range") or 1
    if counts[-1] in (len(options.get("mean") or ()), len(options.get("std") or ())):
        counts = counts[-1:]
    for channels in counts:
        mean, std = _statistics(adapter, options, channels)
        greys = [False]
        if channels == 3:
            greys = [True, False] if first_channels == 1 else [False, True]
        for grey, size in product(greys, sizes):
            yield size, channels, preprocessing.normalising(mean, std, channels, grey, bgr, scale)


def connect(
    model: nn.Module, adapter: Adapter, sizes: Sequence[Size], device: torch.device, options: ModelOptions
) -> tuple[Feed, Survey]:
    """Tries the fastest way first, which nearly always works, and surveys the model in the same pass."""
    custom = options.get("preprocess") is not None
    causes: dict[int, Exception] = {}
    for size, channels, preprocess in _preprocessings(_first_channels(model), adapter, sizes, options):
        for takes_list, memory_format in product(
            (False, True), (torch.channels_last, torch.contiguous_format)
        ):
            with explained(f"Cannot put the model on {device}"):
                prepare(model, device, memory_format)
            feed = Feed(model, size, channels, preprocess, custom, device, memory_format, adapter, takes_list)
            frame = feed.frame
            try:
                return feed, survey(model, feed.call, feed.pixels(feed.patterns(1)), frame, size)
            except Exception as error:
                traceback.clear_frames(error.__traceback__)  # they hold the activations
                if devices.is_out_of_memory(error):
                    raise devices.too_large(device) from None
                if not takes_list and memory_format == torch.contiguous_format:  # the plainest way
                    causes.setdefault(channels, error)
    shown = " or ".join(f"{height}x{width}" for height, width in sizes)
    first, *others = causes.values()
    cause = others[0] if others and "channel" in str(first) else first
    raise ConceptLensError(
        f"The model does not run on an image of {shown} ({describe(cause)}). Give the size that it takes "
        "with --size, or wrap it in a module whose forward takes one batch of images."
    ) from cause
