"""Forward passes: ended early, and in batches that the model and the device can take."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor

from conceptlens.errors import ConceptLensError
from conceptlens.models import devices
from conceptlens.models.borrowing import attributes_restored
from conceptlens.models.catalogue import Tap
from conceptlens.models.failures import describe
from conceptlens.models.feed import Feed
from conceptlens.models.folding import Fold, folded
from conceptlens.models.gradients import add_to_output
from conceptlens.models.sizes import Size
from conceptlens.models.taps import tapped
from conceptlens.models.tracing.layouts import Layout
from conceptlens.models.tracing.marks import trace_of
from conceptlens.models.tracing.positions import UNKNOWN
from conceptlens.models.tracing.tracer import tracing
from conceptlens.progress import note

T = TypeVar("T")

#: How much an image's grids may differ beside another image. A GPU's kernels change with the batch.
_CPU_TOLERANCE, _GPU_TOLERANCE = 1e-4, 1e-2


class _StopPass(BaseException):
    """Ends a pass early. A model's own `except Exception` lets it through."""


@dataclass(frozen=True)
class PassResult:
    grids: dict[Tap, Tensor]
    #: What the model returned. None if the pass ended early.
    returned: Any
    #: The size of the model's input, after preprocessing.
    input_size: Size


class Passes:
    def __init__(self, feed: Feed, folds: Sequence[Fold]) -> None:
        self.feed, self.folds = feed, folds
        self.batch_size = devices.batch_size(feed.device, feed.size)
        self._batchable: dict[frozenset[Tap], bool] = {}
        self._feeds = {feed.size: feed}
        #: For other sizes than the one that the model was surveyed at.
        self._layouts: dict[tuple[Tap, Size], Layout] = {}

    def feed_at(self, size: Size) -> Feed:
        if size not in self._feeds:
            self._feeds[size] = self.feed.at(size)
        return self._feeds[size]

    def _known_layout(self, tap: Tap, size: Size) -> Layout | None:
        return tap.layout if size == self.feed.size else self._layouts.get((tap, size))

    @torch.no_grad()
    def layout(self, tap: Tap, size: Size) -> Layout:
        if self._known_layout(tap, size) is None:
            self.run(self.feed_at(size).patterns(1), frozenset([tap]))
        return self._known_layout(tap, size) or tap.layout

    def run(
        self,
        images: Tensor,
        taps: frozenset[Tap],
        to_the_end: bool = False,
        changes: Mapping[Tap, Tensor] | None = None,
    ) -> PassResult:
        """One folded pass, which ends at the deepest of `taps` unless it is wanted `to_the_end`.

        `changes` are grids that are added to the outputs of some of the taps.

        At a new size, the layouts have to be traced on one image. A single image serves for that itself, so
        a detector that gives each image its own size does not pay for a second pass.
        """
        size = (images.shape[2], images.shape[3])
        feed = self.feed_at(size)
        needs_trace = any(self._known_layout(tap, size) is None for tap in taps)
        if needs_trace and (len(images) > 1 or changes):
            with torch.no_grad():
                self.run(images[:1], taps)
            needs_trace = False
        grids: dict[Tap, Tensor] = {}

        def receive(tap: Tap, output: Tensor) -> None:
            layout = self._known_layout(tap, size) or self._new_layout(tap, size, output)
            if output.shape == layout.shape_for(len(images)):
                if changes and tap in changes:
                    add_to_output(output, changes[tap], layout)
                grids[tap] = layout.grid(output)
            if len(grids) == len(taps) and not to_the_end:
                raise _StopPass

        pixels, returned = feed.pixels(images), None
        with ExitStack() as stack:
            if size != self.feed.size:  # some models adjust themselves to an input for good, as Swin does
                stack.enter_context(attributes_restored(feed.model))
            stack.enter_context(folded(self.folds, (tap.output for tap in taps)))
            stack.enter_context(tapped(taps, receive))
            if needs_trace:
                stack.enter_context(tracing(pixels, feed.frame, size))
            with suppress(_StopPass):
                returned = feed.call(pixels)
        if missing := taps - grids.keys():
            name = min(tap.output.module_name for tap in missing)
            raise ConceptLensError(
                f"For some images, {name!r} is skipped or has another shape. Choose an earlier layer."
            )
        if needs_trace:  # detached, the grids are rid of the tracer's notes
            grids = {tap: grid.detach() for tap, grid in grids.items()}
        return PassResult(grids, returned, (pixels.shape[2], pixels.shape[3]))

    def _new_layout(self, tap: Tap, size: Size, output: Tensor) -> Layout:
        layout = tap.layout_at(size, tuple(output.shape), trace_of(output) or UNKNOWN)
        if layout is None or layout.channels != tap.layout.channels:
            raise ConceptLensError(
                f"For an input of {size[0]}x{size[1]}, {tap.output.module_name!r} has no grid over the whole "
                "image. Use a larger --size, or --fixed-size to stretch all images to one size."
            )
        self._layouts[tap, size] = layout
        return layout

    def _takes_batches(self, taps: frozenset[Tap]) -> bool:
        """Whether an image gets the same grids beside another one as alone."""
        if taps not in self._batchable:
            images = self.feed.patterns(2)
            with torch.autocast(self.feed.device.type, enabled=False):
                alone = self.run(images[:1], taps).grids
                try:
                    both = self.run(images, taps).grids
                except Exception as error:  # the model takes one image only, or calls the layer once for each
                    if devices.is_out_of_memory(error):
                        raise
                    both = {}
            tolerance = _CPU_TOLERANCE if self.feed.device.type == "cpu" else _GPU_TOLERANCE
            self._batchable[taps] = bool(both) and all(
                (both[tap][:1] - grid).norm() <= tolerance * grid.norm() for tap, grid in alone.items()
            )
        return self._batchable[taps]

    @torch.no_grad()
    def in_parts(self, batch: Tensor, run: Callable[[Tensor], T], taps: frozenset[Tap]) -> list[T]:
        """Runs parts of the batch. They are single images if the batch would show in the grids of `taps`."""
        results, done = [], 0
        while done < len(batch):
            part = batch[done : done + self.batch_size]
            try:
                if len(part) > 1 and not self._takes_batches(taps):
                    part = part[:1]
                results.append(run(part))
                done += len(part)
            except (RuntimeError, AssertionError, ValueError) as error:
                if not devices.is_out_of_memory(error):
                    if batch.shape[2:] == self.feed.size:
                        raise
                    raise _refused_size(batch, error) from error
                if len(part) == 1:
                    raise devices.too_large(self.feed.device) from None
                self.batch_size = len(part) // 2
                note(f"Out of memory on {self.feed.device}: going on with batches of {self.batch_size}.")
        return results


def _refused_size(batch: Tensor, error: Exception) -> ConceptLensError:
    return ConceptLensError(
        f"The model does not run on an image of {batch.shape[2]}x{batch.shape[3]} ({describe(error)}). "
        "Add --fixed-size to stretch all images to one size."
    )
