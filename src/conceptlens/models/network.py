"""A model, opened for reading grids."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack, cast

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from conceptlens.errors import ConceptLensError
from conceptlens.files import digest
from conceptlens.models import adapters, loading
from conceptlens.models.adapters.base import Adapter, Detections
from conceptlens.models.borrowing import borrowed
from conceptlens.models.catalogue import Catalogue, Layer
from conceptlens.models.defaults import default_layers
from conceptlens.models.devices import choose_device
from conceptlens.models.failures import explained
from conceptlens.models.feed import Feed, connect
from conceptlens.models.fingerprint import tensor_digest, weight_digests
from conceptlens.models.folding import find_folds
from conceptlens.models.loading import checkpoints
from conceptlens.models.options import ModelOptions, portable
from conceptlens.models.passes import Passes, logits_in
from conceptlens.models.preprocessing import patterns
from conceptlens.models.survey import Survey

__all__ = ["Detections", "Layer", "ModelOptions", "Network", "open_network"]


class Network:
    """Batches are uint8, B × 3 × H × W at `size`, on any device."""

    def __init__(
        self,
        module: nn.Module,
        adapter: Adapter,
        feed: Feed,
        survey: Survey,
        source: str | None,
        options: dict[str, Any],
    ) -> None:
        self.module, self.feed, self.size, self.device = module, feed, feed.size, feed.device
        #: The MODEL string with absolute paths, or None for a module.
        self.source = source
        #: With `source`, these open the same network again.
        self.options = {**options, "size": list(self.size)}
        self.class_names = adapter.class_names
        self.catalogue = Catalogue(
            module, survey.outputs, self.size, options.get("layouts", {}), adapter.prefix
        )
        self._adapter, self._signature = adapter, survey.signature
        self._passes = Passes(feed, find_folds(survey.outputs))
        self._deepest = frozenset(list(self.catalogue.taps.values())[-1:])

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the weights, the architecture, the size, the preprocessing and the precision."""
        # Past the last grid, a detector's steps depend on what it finds.
        steps = self._signature[: max((tap.output.depth for tap in self._deepest), default=0)]
        pixels = tensor_digest(self.feed.preprocess(patterns(2, self.size)).mul(4096).round())
        settings = (
            f"{self.size} {self.options['precision']} {sorted(self.options.get('layouts', {}).items())}"
        )
        return digest(settings, pixels, *steps, *weight_digests(self.module))

    @property
    def batch_size(self) -> int:
        """The fastest on the device. It shrinks when the device runs out of memory."""
        return self._passes.batch_size

    @batch_size.setter
    def batch_size(self, images: int) -> None:
        self._passes.batch_size = images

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
        return default_layers(self.module, self.catalogue, self._adapter)

    def resize(self, image: Image.Image) -> Tensor:
        """The whole image, stretched to `size`."""
        image = image if image.mode == "RGB" else image.convert("RGB")
        return torch.from_numpy(np.array(image.resize(self.size[::-1], Image.Resampling.BILINEAR))).permute(
            2, 0, 1
        )

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.options["precision"] == "bf16")

    def grids(self, batch: Tensor, layers: Sequence[str]) -> dict[str, Tensor]:
        """float32 B × C × h × w that span the whole image, from one pass that ends at the deepest layer."""
        taps = {name: self.catalogue.tap(name) for name in layers}
        wanted = frozenset(taps.values())
        with self.autocast():
            parts = self._passes.in_parts(batch, lambda part: self._passes.grids(part, wanted), wanted)
        return {name: _joined([part[tap] for part in parts]) for name, tap in taps.items()}

    def logits(self, batch: Tensor) -> Tensor:
        """B × classes."""

        def run(part: Tensor) -> Tensor:
            return logits_in(self._passes.whole(self.feed.pixels(part)), len(part))

        with self.autocast():
            return _joined(self._passes.in_parts(batch, run, self._deepest))

    def detect(self, batch: Tensor) -> list[Detections]:
        """Each image's objects, down to the lowest score that the detector gives out."""
        if (read := self._adapter.detections) is None:
            raise ConceptLensError(
                "Only hf: and torchvision: detectors give their own predictions. Give a COCO results file "
                "with --predictions."
            )

        def run(part: Tensor) -> list[Detections]:
            pixels = self.feed.pixels(part)
            size = (pixels.shape[2], pixels.shape[3])
            found = read(self._passes.whole(pixels), size)
            return [each._replace(boxes=self.feed.in_image(each.boxes, size)) for each in found]

        with self.autocast():
            return [each for part in self._passes.in_parts(batch, run, self._deepest) for each in part]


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
    options, device = portable(given), choose_device(given.get("device"))
    size = tuple(options["size"]) if "size" in options else None
    weights = Path(options["weights"]) if "weights" in options else None
    source = loading.absolute(model) if isinstance(model, str) else None
    module = loading.unwrap(model if source is None else loading.load(source, weights, untrained))
    with borrowed(module):
        if weights and source is None:
            checkpoints.load(checkpoints.read(weights), module)
        with explained("Cannot set the model up", "Try another --size." if size else ""):
            adapter = adapters.adapt(module, size)
        sizes = [size] if size else [adapter.native_size] * native_size + list(adapter.sizes)
        feed, survey = connect(
            module, adapter, list(dict.fromkeys(sizes)), device, given | cast(ModelOptions, options)
        )
        yield Network(module, adapter, feed, survey, source, options)
