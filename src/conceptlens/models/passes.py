"""Forward passes: ended early, and in batches that the model and the device can take."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import torch
from torch import Tensor

from conceptlens.errors import ConceptLensError
from conceptlens.models import devices
from conceptlens.models.catalogue import Tap
from conceptlens.models.feed import Feed
from conceptlens.models.folding import Fold, folded
from conceptlens.models.preprocessing import patterns
from conceptlens.models.survey import tensors
from conceptlens.models.taps import tapped
from conceptlens.progress import note

T = TypeVar("T")


class _StopPass(BaseException):
    """Ends a pass early. A model's own `except Exception` lets it through."""


def logits_in(output: Any, images: int) -> Tensor:
    """The class scores in what a classifier returns, as images × classes."""
    found = dict(tensors(output))
    named = [tensor for path, tensor in found.items() if path == ("logits",)]
    # Detectors return boxes, and models without a head an embedding.
    other = any(path[-1:] in (("boxes",), ("pred_boxes",), ("last_hidden_state",)) for path in found)
    for tensor in named or ([] if other else found.values()):
        squeezed = tensor.ndim < 2 and images in (1, tensor.numel())
        if squeezed or (tensor.shape[:1] == (images,) and tensor.shape[2:].numel() == 1):
            return tensor.reshape(images, -1).float()
    raise ConceptLensError("The model returns no class scores (images × classes). This needs a classifier.")


class Passes:
    def __init__(self, feed: Feed, folds: Sequence[Fold]) -> None:
        self.feed, self.folds = feed, folds
        self.batch_size = devices.batch_size(feed.device, feed.size)
        self._batchable: dict[frozenset[Tap], bool] = {}

    def whole(self, pixels: Tensor) -> Any:
        with folded(self.folds, ()):
            return self.feed.call(pixels)

    def grids(self, images: Tensor, taps: frozenset[Tap]) -> dict[Tap, Tensor]:
        grids: dict[Tap, Tensor] = {}

        def receive(tap: Tap, output: Tensor) -> None:
            if output.shape == tap.layout.shape_for(len(images)):
                grids[tap] = tap.layout.grid(output)
            if len(grids) == len(taps):
                raise _StopPass

        with folded(self.folds, (tap.output for tap in taps)), tapped(taps, receive), suppress(_StopPass):
            self.feed.call(self.feed.pixels(images))
        if missing := taps - grids.keys():
            name = min(tap.output.module_name for tap in missing)
            raise ConceptLensError(
                f"For some images, {name!r} is skipped or has another shape. Choose an earlier layer."
            )
        return grids

    def _takes_batches(self, taps: frozenset[Tap]) -> bool:
        """Whether an image gets the same grids beside another one as alone."""
        if taps not in self._batchable:
            images = patterns(2, self.feed.size)
            with torch.autocast(self.feed.device.type, enabled=False):
                alone = self.grids(images[:1], taps)
                try:
                    both = self.grids(images, taps)
                except torch.OutOfMemoryError:
                    raise
                except Exception:  # the model takes one image only, or calls the layer once for each
                    both = {}
            tolerance = (
                1e-4 if self.feed.device.type == "cpu" else 1e-2
            )  # a GPU's kernels change with the batch
            self._batchable[taps] = bool(both) and all(
                (both[tap][:1] - grid).norm() <= tolerance * grid.norm() for tap, grid in alone.items()
            )
        return self._batchable[taps]

    @torch.no_grad()
    def in_parts(self, batch: Tensor, run: Callable[[Tensor], T], taps: frozenset[Tap]) -> list[T]:
        """Runs parts of the batch. They are single images if the batch would show in the grids of `taps`."""
        if batch.dtype != torch.uint8 or batch.shape[1:] != (3, *self.feed.size) or not len(batch):
            raise ConceptLensError(
                f"Expected uint8 images of the shape (B, 3, {self.feed.size[0]}, {self.feed.size[1]}), "
                f"not {batch.dtype} of {tuple(batch.shape)}."
            )
        results, done = [], 0
        while done < len(batch):
            part = batch[done : done + self.batch_size]
            try:
                part = part if len(part) == 1 or self._takes_batches(taps) else part[:1]
                results.append(run(part))
                done += len(part)
            except torch.OutOfMemoryError:
                if len(part) == 1:
                    raise ConceptLensError(
                        f"One image does not fit in the memory of {self.feed.device}. Use a smaller --size, "
                        "--precision bf16 or --device cpu."
                    ) from None
                self.batch_size = len(part) // 2
                note(f"Out of memory on {self.feed.device}: going on with batches of {self.batch_size}.")
        return results
