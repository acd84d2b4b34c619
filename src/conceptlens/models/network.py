"""A model, opened for reading grids."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, Unpack

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from conceptlens.errors import ConceptLensError
from conceptlens.files import digest
from conceptlens.models import adapters, checkpoints, devices
from conceptlens.models.adapters.base import Adapter, Detections
from conceptlens.models.borrowing import borrowed
from conceptlens.models.catalogue import Catalogue, Layer, Tap
from conceptlens.models.defaults import default_layers
from conceptlens.models.feed import Feed, connect
from conceptlens.models.fingerprint import tensor_digest, weight_digests
from conceptlens.models.options import ModelOptions, portable
from conceptlens.models.preprocessing import patterns
from conceptlens.models.survey import tensors
from conceptlens.models.taps import tapped
from conceptlens.progress import note

__all__ = ["Detections", "Layer", "ModelOptions", "Network", "open_network"]

T = TypeVar("T")


class _Enough(BaseException):
    """Ends a pass early. A model's own `except Exception` lets it through."""


def logits_in(output: Any) -> Tensor:
    """The class scores in what a classifier returns."""
    found = {
        path: tensor for path, tensor in tensors(output) if tensor.ndim > 1 and tensor.shape[2:].numel() == 1
    }
    # An embedding is no set of scores, even where a model returns nothing else of this shape.
    scores = [tensor for path, tensor in found.items() if path == ("logits",)]
    scores = scores or [tensor for path, tensor in found.items() if path != ("pooler_output",)]
    if not scores or not scores[0].is_floating_point() or ("0", "boxes") in found:
        raise ConceptLensError(
            "The model returns no class scores (images × classes). This needs a classifier."
        )
    return scores[0].flatten(1).float()


class Network:
    """Batches are uint8, B × 3 × H × W at `size`, on any device."""

    def __init__(
        self,
        module: nn.Module,
        adapter: Adapter,
        source: str | None,
        options: dict[str, Any],
        given: ModelOptions,
    ) -> None:
        self.module, self.source, self.class_names = module, source, adapter.class_names
        self.device = devices.choose_device(given.get("device"))
        self.precision = options["precision"]
        self.feed: Feed
        self.feed, survey = connect(
            module, adapter, given.get("size") and tuple(options["size"]), self.device, given
        )
        self.size = self.feed.size
        #: Opens the same network again, with `source`.
        self.options = {**options, "size": list(self.size)}
        self.batch_size = devices.batch_size(self.device, self.size)
        self.catalogue = Catalogue(
            module, survey.outputs, self.size, options.get("layouts", {}), adapter.prefix
        )
        self._adapter, self._signature = adapter, survey.signature
        self._batchable: dict[frozenset[Tap], bool] = {}

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the weights, the architecture, the size, the preprocessing and the precision."""
        taps = self.catalogue.taps
        # Past the last grid, a detector's steps depend on what it finds.
        steps = self._signature[: max((tap.output.depth for tap in taps.values()), default=0)]
        pixels = tensor_digest(self.feed.preprocess(patterns(2, self.size)).mul(4096).round())
        settings = f"{self.size} {self.precision} {sorted(self.options.get('layouts', {}).items())}"
        return digest(settings, pixels, *steps, *weight_digests(self.module))

    @property
    def detects(self) -> bool:
        return self._adapter.detections is not None

    def layers(self) -> list[Layer]:
        """Every usable layer, in the order of the pass."""
        return [tap.layer(name) for name, tap in self.catalogue.taps.items()]

    def layer(self, name: str) -> Layer:
        return self.catalogue.tap(name).layer(name)

    def default_layers(self) -> list[str]:
        """A middle, a deep and a last layer."""
        return default_layers(self.module, self.catalogue, self._adapter.heads)

    def resize(self, image: Image.Image) -> Tensor:
        """The whole image, stretched to `size`."""
        resized = image.convert("RGB").resize(self.size[::-1], Image.Resampling.BILINEAR)
        return torch.from_numpy(np.array(resized)).permute(2, 0, 1)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16")

    def grids(self, batch: Tensor, layers: Sequence[str]) -> dict[str, Tensor]:
        """float32 B × C × h × w per layer, spanning the whole image, from a pass that ends at the deepest one."""
        taps = {name: self.catalogue.tap(name) for name in layers}
        wanted = frozenset(taps.values())
        with self.autocast():
            parts = self._in_parts(batch, lambda part: self._grids(part, wanted), wanted)
        return {name: _joined([part[tap] for part in parts]) for name, tap in taps.items()}

    def logits(self, batch: Tensor) -> Tensor:
        """B × classes."""
        with self.autocast():
            return _joined(
                self._in_parts(batch, lambda part: logits_in(self.feed.call(self.feed.pixels(part))))
            )

    def detect(self, batch: Tensor) -> list[Detections]:
        """Each image's objects, down to the lowest score that the detector gives out."""
        if (read := self._adapter.detections) is None:
            raise ConceptLensError(
                "Only hf: and torchvision: detectors give their own predictions. Give a COCO results file with "
                "--predictions."
            )

        def run(part: Tensor) -> list[Detections]:
            pixels = self.feed.pixels(part)
            size = (pixels.shape[2], pixels.shape[3])
            start, end = self.feed.frame.at(-0.5, -0.5), self.feed.frame.at(size[0] - 0.5, size[1] - 0.5)
            start, span = (
                pixels.new_tensor([each.imag / self.size[1], each.real / self.size[0]] * 2)
                for each in (start, end - start)
            )
            return [
                each._replace(boxes=start + each.boxes * span) for each in read(self.feed.call(pixels), size)
            ]

        with self.autocast():
            return [each for part in self._in_parts(batch, run) for each in part]

    def _grids(self, images: Tensor, taps: frozenset[Tap]) -> dict[Tap, Tensor]:
        grids: dict[Tap, Tensor] = {}

        def receive(tap: Tap, output: Tensor) -> None:
            if output.shape == tap.layout.shape_for(len(images)):
                grids[tap] = tap.layout.grid(output)
            if len(grids) == len(taps):
                raise _Enough

        with tapped(taps, receive), suppress(_Enough):
            self.feed.call(self.feed.pixels(images))
        for tap in taps - grids.keys():
            raise ConceptLensError(
                f"The layer {tap.output.module_name!r} is skipped or changes its shape for some images. "
                "Choose an earlier one."
            )
        return grids

    def _takes_batches(self, taps: frozenset[Tap]) -> bool:
        """Whether an image gets the same grids beside another one as alone."""
        if taps not in self._batchable:
            images = patterns(2, self.size)
            with torch.autocast(self.device.type, enabled=False):
                alone = self._grids(images[:1], taps)
                try:
                    both = self._grids(images, taps)
                except Exception:
                    both = {}
            tolerance = 1e-4 if self.device.type == "cpu" else 1e-2
            self._batchable[taps] = bool(both) and all(
                (both[tap][:1] - grid).norm() <= tolerance * grid.norm() for tap, grid in alone.items()
            )
        return self._batchable[taps]

    @torch.no_grad()
    def _in_parts(
        self, batch: Tensor, run: Callable[[Tensor], T], taps: frozenset[Tap] | None = None
    ) -> list[T]:
        if batch.dtype != torch.uint8 or batch.shape[1:] != (3, *self.size) or not len(batch):
            raise ConceptLensError(
                f"Expected uint8 images of B×3×{self.size[0]}×{self.size[1]}, not {batch.dtype} {tuple(batch.shape)}."
            )
        taps = taps or frozenset(list(self.catalogue.taps.values())[-1:])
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
                        f"One image does not fit in the memory of {self.device}. Use a smaller --size, "
                        "--precision bf16 or --device cpu."
                    ) from None
                self.batch_size = len(part) // 2
                note(f"Out of memory on {self.device}: going on with batches of {self.batch_size}.")
        return results


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)


@contextmanager
def open_network(
    model: str | nn.Module,
    *,
    untrained: bool = False,
    native_size: bool = False,
    **given: Unpack[ModelOptions],
) -> Iterator[Network]:
    """Opens a MODEL string or a module. A module is afterwards as it was before.

    With `untrained`, only the shapes matter: no weights are downloaded, and none are missed.
    With `native_size`, the default size is the one that the model was trained at.
    """
    options = portable(given)
    devices.choose_device(given.get("device"))
    weights = Path(options["weights"]) if "weights" in options else None
    source = adapters.absolute(model) if isinstance(model, str) else None
    module = adapters.unwrap(model if source is None else adapters.load(source, weights, untrained))
    with borrowed(module):
        if weights and source is None:
            checkpoints.load(checkpoints.read(weights), module, assign=True)
        adapter = adapters.adapt(module, given.get("size") and tuple(options["size"]))
        if native_size:
            adapter.sizes = [adapter.native_size, *adapter.sizes]
        yield Network(module, adapter, source, options, given)
