"""Fits every layer's LoCEs for a batch of images. Local runs, Ray workers and queries all come here."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from conceptlens.data import masks
from conceptlens.data.dataset import Rle
from conceptlens.files import digest
from conceptlens.loce.fitting.plan import ImageJob, Sample
from conceptlens.loce.fitting.statistics import Statistics
from conceptlens.loce.fitting.stream import Loader
from conceptlens.loce.probe import Probe
from conceptlens.loce.resample import resize
from conceptlens.loce.settings import FitSettings
from conceptlens.loce.targets import Mask, Targets, as_views
from conceptlens.loce.thresholds import STATUSES
from conceptlens.loce.whitening import Whitening
from conceptlens.models.network import Network

Grids = dict[str, Tensor]
Columns = dict[str, np.ndarray]
CHUNK_BYTES, CHUNK_SAMPLES = 2**28, 256


@dataclass(frozen=True)
class Fitted:
    keys: list[str]
    layers: dict[str, Columns]

    @classmethod
    def joined(cls, parts: Sequence["Fitted"]) -> "Fitted":
        layers = {
            layer: {name: np.concatenate([part.layers[layer][name] for part in parts]) for name in columns}
            for layer, columns in parts[0].layers.items()
        }
        return cls([key for part in parts for key in part.keys], layers)


def combined_name(layers: Sequence[str]) -> str:
    return "+".join(layers)


def finest(shapes: Sequence[Sequence[int]]) -> tuple[int, int]:
    return max(shape[0] for shape in shapes), max(shape[1] for shape in shapes)


def stack_grids(grids: Sequence[Tensor]) -> Tensor:
    """All channels at the finest of the grids' sizes."""
    shape = finest([grid.shape[2:] for grid in grids])
    return torch.cat([resize(grid, shape) for grid in grids], 1)


def decode_targets(samples: Sequence[tuple[int, Sample]], device: torch.device) -> Targets:
    """`samples` come with their image's place in the batch."""

    @cache
    def outline(counts: bytes, height: int, width: int) -> Mask:
        return Mask(masks.run_lengths(counts).cumsum(), (height, width))

    def mask(rle: Rle) -> Mask:
        return outline(rle["counts"], *rle["size"])

    return Targets(
        [image for image, _ in samples],
        [mask(sample.mask) for _, sample in samples],
        [mask(sample.void) if sample.void else None for _, sample in samples],
        device,
        [mask(sample.kin) if sample.kin else None for _, sample in samples],
    )


class Fitter:
    def __init__(
        self, network: Network, layers: Sequence[str], settings: FitSettings, statistics: Statistics
    ) -> None:
        """`layers` are the model's own. With `settings.combine`, results have one more."""
        self.network, self.layers, self.settings, self.statistics = network, layers, settings, statistics
        self.combined = combined_name(layers) if settings.combine else None
        self.loader = Loader(network, settings.keep_shape)
        self.whitenings: dict[str, Whitening] = {}
        if settings.method.whitened:
            self.whitenings = {layer: statistics.whitening(layer, network.device) for layer in layers}
        whitenings = dict(self.whitenings)
        if self.combined and whitenings:
            whitenings[self.combined] = Whitening.joined(list(whitenings.values()))
        # Grids differ with the shape of their image. A study keeps its projections in one shape a layer.
        self.shapes = {name: (network.layer(name).height, network.layer(name).width) for name in layers}
        if self.combined:
            self.shapes[self.combined] = finest(list(self.shapes.values()))
        names = [*layers, self.combined] if self.combined else layers
        self.probes = {name: Probe(settings, whitenings.get(name)) for name in names}

    def grids(self, pixels: Tensor) -> Grids:
        return self._with_combined(self.network.grids(pixels, self.layers))

    @torch.no_grad()
    def fit(self, jobs: Sequence[ImageJob], pixels: Tensor, grids: Grids | None = None) -> Fitted:
        grids = self.grids(pixels) if grids is None else self._with_combined(grids)
        views = {layer: as_views(grid) for layer, grid in grids.items()}
        samples = [(image, sample) for image, job in enumerate(jobs) for sample in job.samples]
        step = CHUNK_SAMPLES
        if self.settings.per_instance or self.settings.backgrounds:  # then each sample has grids of its own
            cost = 2 * max(1, self.settings.backgrounds) * sum(each[0].nbytes for each in views.values())
            step = min(max(CHUNK_BYTES // cost, 1), step)
        chunks = (samples[start : start + step] for start in range(0, len(samples), step))
        return Fitted.joined([self._fit_chunk(chunk, jobs, pixels, views) for chunk in chunks])

    def _fit_chunk(
        self, samples: list[tuple[int, Sample]], jobs: Sequence[ImageJob], pixels: Tensor, views: Grids
    ) -> Fitted:
        """The control's fits ride along as further samples, after the real ones."""
        count = len(samples)
        controlled = [at for at, (_, sample) in enumerate(samples) if sample.control]
        everything = samples + [(image, sample.control) for image, sample in samples if sample.control]
        targets = decode_targets(everything, self.network.device)
        fitted = [sample for _, sample in everything]
        vectors = ordinary = self._vectors(views, targets, fitted)
        if self.settings.backgrounds:
            alone = Targets(range(len(fitted)), targets.masks, targets.voids, targets.device, targets.kin)
            vectors = self._vectors(self._pasted(jobs, pixels, targets), alone, fitted)

        layers = {}
        for layer, probe in self.probes.items():
            read = probe.read(views[layer], targets, vectors[layer])
            if read["projections"].shape[1:] != self.shapes[layer]:
                read["projections"] = resize(read["projections"].float(), self.shapes[layer]).half()
            if self.settings.backgrounds:
                read["context"] = 1 - torch.cosine_similarity(ordinary[layer], vectors[layer])
            columns = {name: values.cpu().numpy() for name, values in read.items()}
            unknown, control = np.full((2, count), np.nan, np.float32)
            control[controlled] = columns["iou"][count:]
            columns["status"] = np.array(STATUSES)[columns["status"]]
            columns = {name: values[:count] for name, values in columns.items()}
            layers[layer] = {"context": unknown, "control_iou": control, **columns}
        return Fitted([sample.key for _, sample in samples], layers)

    def _vectors(self, views: Grids, targets: Targets, samples: Sequence[Sample]) -> dict[str, Tensor]:
        seeds = [int(digest(str(self.settings.seed), sample.key), 16) for sample in samples]
        vectors: dict[str, Tensor] = {}
        for layer, probe in self.probes.items():
            if layer == self.combined and self.settings.combine == "concat":
                vectors[layer] = torch.cat(list(vectors.values()), 1) / len(vectors) ** 0.5
                continue
            toward = None
            if self.settings.needs_global:
                rows = [self.statistics.global_vector(layer, sample.concept) for sample in samples]
                toward = torch.stack(rows).to(targets.device)
            vectors[layer] = probe.fit(views[layer], targets, seeds, toward)
        return vectors

    def _pasted(self, jobs: Sequence[ImageJob], pixels: Tensor, targets: Targets) -> Grids:
        """For each sample, the views of its object on each background."""
        composites, size = [], (pixels.shape[2], pixels.shape[3])
        for image, mask in zip(targets.images, targets.masks, strict=True):
            share = mask.resized(size, pixels.device)
            for background in self.statistics.backgrounds(unlike=jobs[image].image.digest):
                behind = (
                    background.float() if background.shape[1:] == size else resize(background.float(), size)
                )
                composites.append(torch.lerp(behind, pixels[image].float(), share).round().byte())
        parts = [self.grids(batch) for batch in torch.stack(composites).split(self.network.batch_size)]
        count = len(composites) // len(targets.masks)
        return {layer: as_views(torch.cat([part[layer] for part in parts]), count) for layer in self.probes}

    def _with_combined(self, grids: Grids) -> Grids:
        if self.combined is None:
            return grids
        return grids | {self.combined: stack_grids([grids[layer] for layer in self.layers])}
