"""From uint8 images to what the model takes."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from conceptlens.errors import ConceptLensError
from conceptlens.models.failures import describe
from conceptlens.models.sizes import Size
from conceptlens.models.tracing.positions import Lattice

#: uint8 B × C × H × W → float32 B × C' × H' × W'.
Preprocess = Callable[[Tensor], Tensor]

_GREY = (0.299, 0.587, 0.114)
#: So often a user's function is tried for random augmentation.
_REPEATS = 16


def patterns(count: int, size: Sequence[int], channels: int = 3) -> Tensor:
    """Coloured patterns, each brighter than the last, that are the same on every machine."""
    image, channel, y, x = (
        torch.arange(length, dtype=torch.int32).view(-1, *[1] * (3 - axis))
        for axis, length in enumerate((count, channels, *size))
    )
    pattern = (y * (3 + channel) + x * (5 + image) + (y // 8) * (x // 8) * (11 + 6 * channel)) & 255
    return (pattern * (image + 1) // count).to(torch.uint8)


def resized(image: Image.Image | np.ndarray, size: Size, channels: int) -> Tensor:
    """uint8 channels × H × W."""
    if isinstance(image, Image.Image):
        image = image if image.mode == "RGB" else image.convert("RGB")
        planes, found = [image], 3
    else:
        # One at a time, because Pillow would take a fourth channel for opacity.
        planes = [Image.fromarray(plane) for plane in np.moveaxis(np.atleast_3d(image), 2, 0)]
        planes = planes * 3 if (len(planes), channels) == (1, 3) else planes
        found = len(planes)
    if found != channels:
        raise ConceptLensError(
            f"The model takes {channels} channels, but an image has {found}. Choose {channels} bands of "
            "multi-band images with --bands, or make the model's channels with --preprocess."
        )
    stretched = [np.asarray(plane.resize(size[::-1], Image.Resampling.BILINEAR)) for plane in planes]
    return torch.from_numpy(np.dstack(stretched)).permute(2, 0, 1)


def for_channels(values: Sequence[float], channels: int) -> Sequence[float]:
    """A mean or deviation of red, green and blue, for any channels. Further ones get the average."""
    if len(values) in (1, channels):
        return values
    return [*values, *[sum(values) / len(values)] * channels][:channels]


def _per_channel(values: Sequence[float], option: str, channels: int, grey: bool) -> Tensor:
    numbers = torch.tensor(values, dtype=torch.float32).view(-1, 1, 1)
    counted = len(numbers) in (1, channels)
    if not counted or not numbers.isfinite().all() or (option == "std" and numbers.min() <= 0):
        kind, count = "positive" if option == "std" else "finite", "three" if channels == 3 else channels
        raise ConceptLensError(f"--{option} takes one or {count} {kind} numbers, not {list(values)}.")
    return numbers.mean(0, keepdim=True) if grey else numbers


def normalising(
    mean: Sequence[float], std: Sequence[float], channels: int, grey: bool, bgr: bool, scale: float
) -> Preprocess:
    """(pixel · scale / 255 − mean) / std, after the change to grey or to BGR."""
    shift, spread = _per_channel(mean, "mean", channels, grey), _per_channel(std, "std", channels, grey)
    factor, offset = scale / 255 / spread, -shift / spread
    order = [*reversed(range(min(channels, 3))), *range(3, channels)]

    def preprocess(images: Tensor) -> Tensor:
        pixels = (images[:, order] if bgr and not grey else images).float()
        if grey:
            pixels = (pixels * pixels.new_tensor(_GREY).view(3, 1, 1)).sum(1, keepdim=True)
        # Whole rows, because broadcasting over three interleaved channels is not vectorised.
        row = torch.empty_like(pixels[:1, :, :1])
        return pixels.mul_(row.copy_(factor)).add_(row.copy_(offset))

    return preprocess


def _pixels(result: Any) -> Tensor:
    result = result["pixel_values"] if isinstance(result, Mapping) else result
    pixels = torch.as_tensor(result[0] if isinstance(result, list) else result)
    pixels = pixels[None] if pixels.ndim == 3 else pixels
    if pixels.ndim != 4 or pixels.shape[1] > min(pixels.shape[2:]):
        raise TypeError(f"it returned the shape {tuple(pixels.shape)}, not channels × height × width")
    return pixels.float()


def calling(
    function: Callable[[Any], Any], sizes: Sequence[Size], channel_counts: Sequence[int]
) -> Iterator[tuple[Size, int, Preprocess]]:
    """A user's function as a preprocessing, for each size and count of channels that it takes."""
    refusals = []
    for channels, size in product(channel_counts, sizes):
        try:
            preprocess = _calling(function, patterns(1, size, channels))
        except ConceptLensError as refusal:
            refusals.append(refusal)
        else:
            yield size, channels, preprocess
    if len(refusals) == len(channel_counts) * len(sizes):
        raise refusals[0]


def _calling(function: Callable[[Any], Any], image: Tensor) -> Preprocess:
    """A user's function of one PIL image, or else of a 1 × C × H × W tensor in 0…1."""

    def on_pictures(images: Tensor) -> Tensor:
        pictures = map(Image.fromarray, images.permute(0, 2, 3, 1).cpu().numpy())
        return torch.cat([_pixels(function(picture)) for picture in pictures]).to(images.device)

    def on_tensors(images: Tensor) -> Tensor:
        return torch.cat([_pixels(function(image[None] / 255)) for image in images.cpu()]).to(images.device)

    failures = []
    for preprocess in (on_pictures, on_tensors) if image.shape[1] == 3 else (on_tensors,):
        try:
            first = preprocess(image)
        except Exception as error:
            failures.append(describe(error))
            continue
        if not all(torch.equal(preprocess(image), first) for _ in range(_REPEATS)):
            raise ConceptLensError(
                "The preprocessing gives different results for one image. Give the transform that you "
                "evaluate with, without random augmentation."
            )
        return preprocess
    raise ConceptLensError(
        f"The preprocessing fails on a PIL image ({failures[0]}) and on a 1×3×H×W tensor ({failures[-1]})."
    )


def _changed_lines(changed: Tensor, axis: int) -> list[int]:
    """The rows (axis 0) or columns (axis 1) in which any pixel changed."""
    return changed.any(1 - axis).nonzero()[:, 0].tolist()


def _along_axis(both_marks: Tensor, first_mark: Tensor, axis: int, side: int) -> tuple[float, float]:
    """Where in the image the input begins, and how many of the image's pixels one of its own spans."""
    marked, first = _changed_lines(both_marks, axis), _changed_lines(first_mark, axis)
    if not first or first[0] - marked[0] >= marked[-1] - first[-1]:  # the first mark no longer comes first
        raise ConceptLensError(
            "The preprocessing flips, turns or hides the image, so masks would not line up."
        )
    margin, input_side = side // 4, both_marks.shape[axis]
    step = (side - 2 * margin) / (marked[-1] + 1 - marked[0])
    start, length = margin - marked[0] * step, input_side * step
    tolerance = 0.01 * side + 2 * max(step, 1)
    if max(start, side - start - length) > tolerance:
        raise ConceptLensError(
            "The preprocessing crops the image, so the model would not see objects at its edge. Leave "
            "out the crop, and set the input size with --size."
        )
    if math.isclose(length, side, abs_tol=tolerance):  # it only resizes
        return 0, side / input_side
    return start, step


def frame(preprocess: Preprocess, size: Size, channels: int) -> Lattice:
    """Where the pixels of a user's preprocessing lie in the image.

    Three grey images go through it, each with a bright mark: one at the top left, one below that and one to
    its right. The differences between the results show where the marks went.
    """
    top, left = size[0] // 4, size[1] // 4
    marked = torch.full((3, channels, *size), 64, dtype=torch.uint8)
    marked[0, :, top : 2 * top, left : 2 * left] = 192
    marked[1, :, -2 * top : -top, left : 2 * left] = 192
    marked[2, :, top : 2 * top, -2 * left : -left] = 192
    first, below, beside = preprocess(marked)
    changes = [(first - other).abs().sum(0) for other in (below, beside)]
    vertical_pair, horizontal_pair = (change > change.max() / 2 for change in changes)
    first_mark = vertical_pair & horizontal_pair
    y, down = _along_axis(vertical_pair, first_mark, 0, size[0])
    x, right = _along_axis(horizontal_pair, first_mark, 1, size[1])
    return Lattice(complex(y + down / 2, x + right / 2), down, right * 1j)
