"""The one pass over the study's images: their grids and predictions, and the gradients of their classes."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from conceptlens.concepts.shortcuts.edits import COARSE, edge_and_middle, resized
from conceptlens.concepts.shortcuts.subject import Subject
from conceptlens.models.network import Network
from conceptlens.models.predictions.values import ClassPrediction, Prediction
from conceptlens.models.targets import Target
from conceptlens.progress import bar
from conceptlens.stats.indexing import stratified
from conceptlens.stats.significance import ENOUGH

MEMORY = 1.5e9  # bytes of grids and gradients. Of a larger study, a sample is searched
MOST_IMAGES = 4000
CLASSES_PER_IMAGE = 2  # each costs a detector or segmenter a backward pass


@dataclass(frozen=True, eq=False)
class Seen:
    """One image."""

    grid: Tensor  # h × w × C, bfloat16
    prediction: Prediction
    colours: Tensor  # C × COARSE × COARSE
    labels: list[int]
    gradients: dict[int, Tensor] = field(default_factory=dict)  # of some of the labels, shaped as the grid


@dataclass(frozen=True, eq=False)
class Evidence:
    subject: Subject
    layer: str
    seen: dict[int, Seen]

    def classes(self) -> dict[int, np.ndarray]:
        """Each class that has enough independent images, and enough without it, with its images."""
        images: dict[int, list[int]] = {}
        for image, seen in self.seen.items():
            for label in seen.labels:
                images.setdefault(label, []).append(image)
        groups = self.subject.groups
        return {
            label: np.array(own)
            for label, own in sorted(images.items())
            if min(len(set(groups[own])), len(set(groups[self.others(label)]))) >= ENOUGH
        }

    def others(self, label: int) -> np.ndarray:
        """The images that neither have the class nor are taken to have it."""
        return np.array(
            [
                image
                for image, seen in self.seen.items()
                if label not in seen.labels and not self.subject.answer(seen.prediction, label)[0]
            ],
            int,
        )

    def off_object(self, image: int, label: int) -> Tensor | None:
        """For each cell, the share of it that lies off the class's objects, if the labels say."""
        region = self.subject.region(image, label)
        return None if region is None else 1 - resized(region[None], self.seen[image].grid.shape[:2])[0]

    def around(self, image: int, label: int) -> Tensor:
        """The same, with the outermost cells standing in where there are no masks."""
        known = self.off_object(image, label)
        return edge_and_middle(self.seen[image].grid.shape[:2])[0].float() if known is None else known

    def support(self, image: int, label: int, mean: Tensor) -> Tensor:
        """How much each cell speaks for the class, against the `mean` cell in its place."""
        seen = self.seen[image]
        return ((seen.grid - mean) * seen.gradients[label]).sum(2).relu()


def default_layer(network: Network) -> str:
    """The deepest with a finer grid than the last. A transformer's head may not read the last's patches."""
    *earlier, last = map(network.layer, network.default_layers())
    finer = [each for each in earlier if each.height > last.height]
    return (finer or earlier or [last])[-1].name


def gather(subject: Subject, layer: str, seed: int) -> Evidence:
    network, seen = subject.network, {}
    by_label = network.task != "classification" or (not subject.has_masks and _all_labelled(subject))
    per_image = 1 if network.task == "classification" else CLASSES_PER_IMAGE
    shape = network.layer(layer)
    most = int(MEMORY / (2 * (1 + per_image) * shape.channels * shape.height * shape.width))
    first_labels = np.array(
        [max(subject.labels(image), default=-1) + 1 for image in range(len(subject.files))]
    )
    images = stratified(first_labels, min(max(most, 10 * ENOUGH), MOST_IMAGES), seed).tolist()
    images.sort(key=lambda image: subject.loader.size_of(subject.files[image]))
    sizes, served = Counter(label for image in images for label in subject.labels(image)), Counter[int]()

    with bar("Looking for what drives each class", len(images)) as advance:
        for batch, pixels in subject.loader.batches(images, subject.files.__getitem__):
            labels = [subject.labels(image) for image in batch]
            if by_label:
                chosen = [_least_served(each, per_image, sizes, served) for each in labels]
            else:
                # A classifier whose classes are not the labels is asked about what it predicts.
                chosen = [[_predicted(each)] for each in network.predict(pixels)]
                labels = [sorted({*own, *best}) for own, best in zip(labels, chosen, strict=True)]
            against: Literal["rest"] | None = "rest" if network.task == "classification" else None
            count = max(1, *map(len, chosen))
            padded = [(each + count * [0])[:count] for each in chosen]
            found = network.gradients(
                pixels, layer, [[Target(label, against=against) for label in each] for each in padded]
            )
            for place, image in enumerate(batch):
                gradients = {
                    label: _cells(found.gradients[place, number])
                    for number, label in enumerate(chosen[place])
                    if found.outputs[place, number].isfinite()
                }
                colours = resized(pixels[place], (COARSE, COARSE))
                grid = _cells(found.grids[place])
                seen[image] = Seen(grid, found.predictions[place], colours, labels[place], gradients)
            advance(len(batch))
    return Evidence(subject, layer, dict(sorted(seen.items())))


def _all_labelled(subject: Subject) -> bool:
    """Whether the model has a class for most images."""
    return 2 * sum(bool(subject.labels(image)) for image in range(len(subject.files))) > len(subject.files)


def _least_served(labels: list[int], count: int, sizes: Counter[int], served: Counter[int]) -> list[int]:
    chosen = sorted((each for each in labels if sizes[each] >= ENOUGH), key=served.__getitem__)[:count]
    served.update(chosen)
    return chosen


def _predicted(prediction: Prediction) -> int:
    assert isinstance(prediction, ClassPrediction)
    return int(prediction.probabilities.argmax())


def _cells(grid: Tensor) -> Tensor:
    return grid.permute(1, 2, 0).to("cpu", torch.bfloat16, copy=True).contiguous()
