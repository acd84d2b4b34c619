"""A model, opened for reading grids and predictions."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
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
from conceptlens.models.adapters.base import Adapter, OwnInput
from conceptlens.models.borrowing import borrowed
from conceptlens.models.catalogue import Catalogue, Layer, Tap
from conceptlens.models.defaults import default_layers
from conceptlens.models.devices import choose_device
from conceptlens.models.failures import explained
from conceptlens.models.feed import connect
from conceptlens.models.fingerprint import tensor_digest, weight_digests
from conceptlens.models.folding import find_folds
from conceptlens.models.gradients import (
    Choice,
    Gradients,
    Targets,
    ThroughDetach,
    differentiate,
    filled_up,
    target_values,
)
from conceptlens.models.options import portable
from conceptlens.models.passes import Passes
from conceptlens.models.predictions.classes import logits_in
from conceptlens.models.predictions.reader import BatchOutput, Reader
from conceptlens.models.predictions.values import Prediction, Task
from conceptlens.models.preprocessing import resized
from conceptlens.models.size_rule import size_rule
from conceptlens.models.sizes import FixedSize, SideLimits, Size
from conceptlens.options.model import ModelOptions
from conceptlens.progress import note

__all__ = ["Layer", "ModelOptions", "Network", "open_network"]


class Network:
    """Batches are uint8, B × `channels` × H × W, on any device, at `size` or at an `input_size`.

    `input_size` and `resize` may be called from any thread. The rest may run the model, and may not.
    """

    def __init__(
        self,
        module: nn.Module,
        adapter: Adapter,
        source: str | None,
        given: ModelOptions,
        sizes: Sequence[Size],
        own_input: OwnInput | None = None,
    ) -> None:
        """The module must be borrowed. Of `sizes`, the first that it runs at is taken."""
        options = portable(given) | (own_input.options() if own_input else {})
        self.device = choose_device(given.get("device"))
        self.feed, survey = connect(module, adapter, sizes, self.device, given | cast(ModelOptions, options))
        self.module, self.size, self.channels = module, self.feed.size, self.feed.channels
        #: The MODEL string with absolute paths, or None for a module.
        self.source = source
        #: With `source`, these open the same network again.
        self.options = {**options, "size": list(self.size)}
        self.catalogue = Catalogue(
            module, survey.outputs, self.size, options.get("layouts", {}), adapter.prefix
        )
        #: From an image's height and width to those at which it is fed.
        self.input_size = size_rule(self.feed, adapter, self.catalogue, options)
        #: Why the model gives no predictions, if its checkpoint's head could not be loaded.
        self._missing_head: str | None = getattr(module, "missing_head", None)
        self._reader = None if self._missing_head else adapter.reader(survey)
        self.task: Task | None = self._reader.task if self._reader else None
        self.class_names = adapter.names_for(self._reader.class_count) if self._reader else None
        self._adapter, self._given, self._signature = adapter, given, survey.signature
        self._passes = Passes(self.feed, find_folds(survey.outputs))
        self._deepest = frozenset(list(self.catalogue.taps.values())[-1:])

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the weights, the architecture, the size, the preprocessing and the precision."""
        # Past the last grid, a detector's steps depend on what it finds.
        steps = self._signature[: max((tap.output.depth for tap in self._deepest), default=0)]
        pixels = tensor_digest(self.feed.preprocess(self.feed.patterns(2)).mul(4096).round())
        settings = (
            f"{self.size} {self.options['precision']} {sorted(self.options.get('layouts', {}).items())}"
        )
        for key in ("size_limits", "fixed_size"):
            if self.options.get(key):
                settings += f" {key} {self.options[key]}"
        return digest(settings, pixels, *steps, *weight_digests(self.module))

    @property
    def batch_size(self) -> int:
        """The fastest on the device. It shrinks when the device runs out of memory."""
        return self._passes.batch_size

    @batch_size.setter
    def batch_size(self, images: int) -> None:
        self._passes.batch_size = images

    @property
    def fixed_size(self) -> bool:
        """Whether the model takes images at `size` only."""
        return isinstance(self.input_size, FixedSize)

    @property
    def class_count(self) -> int | None:
        """None for a model without a task, and for a detector that does not say."""
        if self.class_names:
            return len(self.class_names)
        return self._reader.class_count if self._reader else None

    @property
    def normalisation_guessed(self) -> bool:
        """Whether neither the user nor the model says how pixels are normalised."""
        chosen = any(self._given.get(key) is not None for key in ("mean", "pixel_range", "preprocess"))
        return not chosen and not self._adapter.states_normalisation

    @property
    def size_guessed(self) -> bool:
        """Whether neither the user nor the model says at what size it was trained."""
        own = self._adapter.own_input
        return not (_has_size(self._given) or self.fixed_size or (own is not None and own.stated))

    def layers(self) -> list[Layer]:
        """Every usable layer, in the order of the pass."""
        return [tap.layer(name) for name, tap in self.catalogue.taps.items()]

    def layer(self, name: str, size: Size | None = None) -> Layer:
        """The layer's shape for an input of `size`. A size that it has not run at yet costs one pass."""
        layout = self._passes.layout(self.catalogue.tap(name), size or self.size)
        return Layer(name, layout.channels, *layout.cells.shape)

    def layer_name(self, layer: str | nn.Module) -> str:
        """The name of a layer that is given by name, or as one of the model's modules."""
        return layer if isinstance(layer, str) else self.catalogue.name_of(layer)

    def default_layers(self) -> list[str]:
        """A middle, a deep and a last layer."""
        return default_layers(self.module, self.catalogue, self._adapter, self._reader)

    def resize(self, image: Image.Image | np.ndarray, size: Size | None = None) -> Tensor:
        """The whole image, stretched to `size` or the network's. An array is uint8, H × W × `channels`."""
        return resized(image, size or self.size, self.channels)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.options["precision"] == "bf16")

    def grids(self, batch: Tensor, layers: Sequence[str]) -> dict[str, Tensor]:
        """float32 B × C × h × w that span the whole image, from one pass that ends at the deepest layer."""
        self._check(batch)
        taps = {name: self.catalogue.tap(name) for name in layers}
        wanted = frozenset(taps.values())
        with self.autocast():
            parts = self._passes.in_parts(batch, lambda part: self._passes.run(part, wanted).grids, wanted)
        return {name: _joined([part[tap] for part in parts]) for name, tap in taps.items()}

    def logits(self, batch: Tensor) -> Tensor:
        """B × classes."""
        if self._missing_head:
            raise ConceptLensError(self._missing_head)
        self._check(batch)

        def run(part: Tensor) -> Tensor:
            return logits_in(self._passes.run(part, frozenset(), to_the_end=True).returned, len(part))

        with self.autocast():
            return _joined(self._passes.in_parts(batch, run, self._deepest))

    def predict(self, batch: Tensor) -> list[Prediction]:
        return self.grids_and_predictions(batch, [])[1]

    def grids_and_predictions(
        self, batch: Tensor, layers: Sequence[str]
    ) -> tuple[dict[str, Tensor], list[Prediction]]:
        """The `grids`, and each image's prediction for the network's `task`, from one whole pass."""
        reader = self._reader_for(batch)
        taps = {name: self.catalogue.tap(name) for name in layers}
        wanted = frozenset(taps.values())

        def run(part: Tensor) -> tuple[dict[Tap, Tensor], Sequence[Prediction]]:
            grids, output = self._whole_pass(reader, part, wanted)
            return grids, reader.read(output)

        parts = self._passes.in_parts(batch, run, wanted | self._last_taps(reader))
        grids = {name: _joined([part[tap] for part, _ in parts]) for name, tap in taps.items()}
        return grids, [each for _, predictions in parts for each in predictions]

    def outputs(
        self, batch: Tensor, targets: Targets, layer: str | None = None, change: Tensor | None = None
    ) -> Tensor:
        """The targets' values, B × T, after the grids `change` have been added to those of `layer`."""
        reader, done = self._reader_for(batch), list[Tensor]()
        taps = frozenset([self.catalogue.tap(layer)] if layer else [])

        def run(part: Tensor) -> None:
            rows = _next_rows(done, part)
            _, output = self._whole_pass(reader, part, taps, None if change is None else change[rows])
            done.append(target_values(targets[rows], reader.scores(output)))

        self._passes.in_parts(batch, run, taps | self._last_taps(reader))
        return filled_up(done, torch.nan)

    def gradients(self, batch: Tensor, layer: str, targets: Targets | Choice) -> Gradients:
        """From one pass, and for each of an image's targets one backward pass that ends at the layer."""
        reader, tap, done = self._reader_for(batch), self.catalogue.tap(layer), list[Tensor]()

        def run(part: Tensor) -> tuple[Tensor, Tensor, Sequence[Prediction]]:
            shape = self.layer(layer, (part.shape[2], part.shape[3]))
            zeros = torch.zeros(len(part), shape.channels, shape.height, shape.width, device=self.device)
            with torch.enable_grad():
                with ThroughDetach():
                    grids, output = self._whole_pass(reader, part, frozenset([tap]), zeros.requires_grad_())
                predictions = reader.read(output)
                chosen = (
                    list(map(targets, predictions)) if callable(targets) else targets[_next_rows(done, part)]
                )
                values = target_values(chosen, reader.scores(output))
                gradients = differentiate(values, zeros, layer)
            done.append(values.detach())
            return grids[tap].detach(), gradients, predictions

        grids, gradients, predictions = zip(
            *self._passes.in_parts(batch, run, self._last_taps(reader) | {tap}), strict=True
        )
        every = [each for part in predictions for each in part]
        return Gradients(_joined(grids), filled_up(done, torch.nan), filled_up(gradients, 0), every)

    def _reader_for(self, batch: Tensor) -> Reader:
        if self._reader is None:
            raise ConceptLensError(
                self._missing_head
                or "The model returns neither class scores, nor a map of them, nor detections. Give its "
                "predictions as a file with --predictions."
            )
        self._check(batch)
        return self._reader

    def _last_taps(self, reader: Reader) -> frozenset[Tap]:
        """If these do not depend on the rest of the batch, the predictions do not either."""
        map_tap = self.catalogue.returned_map(self.module, reader.map_path)
        return self._deepest | {map_tap} if map_tap else self._deepest

    def _whole_pass(
        self, reader: Reader, images: Tensor, taps: frozenset[Tap], change: Tensor | None = None
    ) -> tuple[dict[Tap, Tensor], BatchOutput]:
        """With a `change`, which is added to its grids, `taps` is a single tap."""
        feed = self._passes.feed_at((images.shape[2], images.shape[3]))
        map_tap = self.catalogue.returned_map(self.module, reader.map_path)
        changes = {} if change is None else dict.fromkeys(taps, change.to(self.device))
        with self.autocast():
            result = self._passes.run(images, taps | {map_tap} if map_tap else taps, True, changes)
        output = BatchOutput(
            returned=result.returned,
            images=len(images),
            size=feed.size,
            input_size=result.input_size,
            image_box=feed.image_box(result.input_size),
            grid=result.grids[map_tap] if map_tap else None,
        )
        return {tap: result.grids[tap] for tap in taps}, output

    @contextmanager
    def variant(self, *, own_size: bool = False, **changes: Unpack[ModelOptions]) -> Iterator["Network"]:
        """The same model under other options, without loading it again. Its weights stay as they are."""
        with borrowed(self.module):
            yield _set_up(self.module, self.source, self._given | changes, own_size=own_size)

    def _check(self, batch: Tensor) -> None:
        fits = batch.ndim == 4 and batch.shape[1] == self.channels and batch.numel() > 0
        if batch.dtype != torch.uint8 or not fits or (self.fixed_size and batch.shape[2:] != self.size):
            sides = f"{self.size[0]}, {self.size[1]}" if self.fixed_size else "H, W"
            raise ConceptLensError(
                f"Expected uint8 images of the shape (B, {self.channels}, {sides}), not {batch.dtype} of "
                f"{tuple(batch.shape)}."
            )


def _joined(parts: Sequence[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(list(parts))


def _next_rows(done: Sequence[Tensor], part: Tensor) -> slice:
    """Where a part lies in its batch, given the results of the parts before it."""
    start = sum(map(len, done))
    return slice(start, start + len(part))


def _has_size(given: ModelOptions) -> bool:
    return given.get("size") is not None or given.get("size_limits") is not None


def _size_in(options: dict[str, Any]) -> Size | None:
    return (options["size"][0], options["size"][1]) if "size" in options else None


def _set_up(
    module: nn.Module, source: str | None, given: ModelOptions, own_size: bool, native_size: bool = False
) -> Network:
    """Chooses the size, and connects to a module that is loaded and borrowed."""
    options = portable(given)
    size = _size_in(options)
    with explained("Cannot set the model up", "Try another --size." if size else ""):
        adapter = adapters.adapt(module, size)

    def connected(first: Size | None, own_input: OwnInput | None = None) -> Network:
        sizes = [first, *adapter.sizes] if first else adapter.sizes
        return Network(module, adapter, source, given, list(dict.fromkeys(sizes)), own_input)

    if size:
        return Network(module, adapter, source, given, [size])
    if limits := options.get("size_limits"):
        return connected(SideLimits(limits[0], limits[1], adapter.multiple or 32)(adapter.sizes[0]))
    if own_size:
        # Only a pass shows the task. Of a model that says nothing, only a classifier's size can be guessed.
        own = adapter.own_input
        network = connected(own.size if own else adapter.native_size, own)
        if network.task == "classification" or (network.task and own):
            return network
    return connected(adapter.native_size if native_size else None)


@contextmanager
def open_network(
    model: str | nn.Module,
    *,
    untrained: bool = False,
    native_size: bool = False,
    own_size: bool = False,
    **given: Unpack[ModelOptions],
) -> Iterator[Network]:
    """Opens a MODEL string or a module. A module is afterwards as it was before.

    With `untrained`, only the shapes matter: no weights are downloaded, and none are missed.
    With `native_size`, the default size is the one that the model was trained at.
    With `own_size`, a model that has a task is by default fed as its library feeds it for scoring: a
    classifier at its native size, and a detector or segmenter by its own rule, which `input_size` follows.
    """
    options = portable(given)
    choose_device(given.get("device"))  # a mistake shows before the download
    weights = Path(options["weights"]) if "weights" in options else None
    source = loading.absolute(model) if isinstance(model, str) else None
    with ExitStack() as stack:
        if torch.is_inference_mode_enabled():  # it hides views from the tracer, and forbids gradients
            stack.enter_context(torch.inference_mode(False))
        loaded = model if source is None else loading.load(source, weights, untrained, _size_in(options))
        module = loading.unwrap(loaded)
        stack.enter_context(borrowed(module))
        if weights and source is None:
            loading.load_weights(weights, module)
        network = _set_up(module, source, given, own_size, native_size)
        if network.normalisation_guessed and network.feed.adapter.normalisation is None:
            note(
                "The model does not say how its input is normalised, so ImageNet's mean and deviation are "
                "used. If it was trained otherwise, give --mean and --std, or --preprocess."
            )
        yield network
