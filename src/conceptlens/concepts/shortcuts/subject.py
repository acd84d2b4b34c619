"""A study's model and images as the search and the repair need them. An image is a line of `truth.images`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import groupby, islice

import numpy as np
import torch
from torch import Tensor

from conceptlens.concepts.shortcuts.edits import guessed_surroundings, resized
from conceptlens.concepts.study_model import as_judged
from conceptlens.data import masks
from conceptlens.errors import ConceptLensError
from conceptlens.failures import choice as choices
from conceptlens.failures import truth as truths
from conceptlens.failures.own import outputs
from conceptlens.failures.own.feeding import header_of
from conceptlens.failures.own.suitability import named_classes
from conceptlens.failures.pairing import Pairing
from conceptlens.failures.study import judge
from conceptlens.failures.truth import Truth
from conceptlens.loce.fitting.reopen import reopen
from conceptlens.loce.fitting.stream import Loader
from conceptlens.models.network import Network
from conceptlens.models.predictions.values import BoxPrediction, ClassPrediction, Prediction
from conceptlens.options.declare import pick
from conceptlens.options.model import ReopenOptions
from conceptlens.options.shortcuts import SubjectOptions
from conceptlens.stats.indexing import first_of_each
from conceptlens.store.folder import StudyFolder
from conceptlens.store.image_arrays import ImageArrays
from conceptlens.store.predictions import MODEL, read_header

KEPT_IMAGES = 256  # decoded ones
DETECTED = 0.5  # the score from which a detection counts, unless the study has a --min-score
SEGMENTED = 0.005  # the share of an image from which a class counts as predicted


class Subject:
    """A class is one of the model's outputs, and is called a `label` here."""

    def __init__(
        self, network: Network, truth: Truth, pairing: Pairing, keep_shape: bool, min_score: float | None
    ) -> None:
        self.network, self.truth, self.pairing = network, truth, pairing
        self.loader, self._min_score = Loader(network, keep_shape), min_score or DETECTED
        self.files = truth.images["file"].tolist()
        self.names: list[str] = truth.images["image"].tolist()
        self.groups = truth.images["group"].to_numpy()
        self.has_masks = truth.kind != "classes"
        numbers = {name: number for number, name in enumerate(self.names)}
        labels = {
            name: output
            for output, name in pairing.names.items()
            if name in pairing.concepts and isinstance(output, int)
        }
        #: For each image, the masks of its objects by label. -1 holds those that the model has no class for.
        self._masks: list[dict[int, list[bytes]]] = [{} for _ in self.names]
        for image, concept, mask in truth.regions[["image", "concept", "mask"]].itertuples(index=False):
            self._masks[numbers[image]].setdefault(labels.get(concept, -1), []).append(mask)
        self.pixels = lru_cache(KEPT_IMAGES)(self._pixels)
        self.region = lru_cache(KEPT_IMAGES)(self._region)
        self.surroundings = lru_cache(KEPT_IMAGES)(self._surroundings)

    def labels(self, image: int) -> list[int]:
        """The model's classes that are labelled in the image."""
        return [label for label in self._masks[image] if label >= 0]

    def one_per_group(self, images: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """In random order."""
        shuffled = random.permutation(images)
        return shuffled[first_of_each(self.groups[shuffled])]

    def _pixels(self, image: int) -> Tensor:
        return self.loader.pixels(self.files[image])

    def _region(self, image: int, label: int) -> Tensor | None:
        """Where the class's objects are, if the labels say."""
        if not self.has_masks or label not in self._masks[image]:
            return None
        size = list(self.files[image].size)
        whole = masks.decode(
            masks.union({"size": size, "counts": each} for each in self._masks[image][label])
        )
        return resized(torch.from_numpy(whole)[None], self.loader.size_of(self.files[image]))[0] > 0

    def _surroundings(self, image: int, label: int) -> Tensor:
        """All but the class's objects. In an image without them, all but those of its first class."""
        for each in (label, *self._masks[image]):
            if (region := self.region(image, each)) is not None:
                return ~region
        return guessed_surroundings(self.pixels(image))

    def answer(self, prediction: Prediction, label: int) -> tuple[bool, float]:
        """Whether the model gives the class, and a score for it from 0 to 1."""
        if isinstance(prediction, ClassPrediction):
            return bool(prediction.probabilities.argmax() == label), float(prediction.probabilities[label])
        if isinstance(prediction, BoxPrediction):
            score = float(prediction.scores[prediction.labels == label].max(initial=0))
            return score >= self._min_score, score
        share = float((prediction.labels == label).mean())
        return share >= SEGMENTED, share

    def batches(self, images: Iterable[Tensor]) -> Iterator[Tensor]:
        """Neighbours of one size together, in their order."""
        for _, same_size in groupby(images, lambda image: image.shape):
            while batch := list(islice(same_size, self.network.batch_size)):
                yield torch.stack(batch)

    def run(self, images: Sequence[Tensor], layer: str) -> list[tuple[Tensor, Prediction]]:
        """Each image's grid and prediction."""
        results: list[tuple[Tensor, Prediction]] = []
        for batch in self.batches(images):
            grids, predictions = self.network.grids_and_predictions(batch, [layer])
            results += zip(grids[layer].cpu(), predictions, strict=True)
        return results


@contextmanager
def open_subject(folder: StudyFolder, options: SubjectOptions, group_by: str | None) -> Iterator[Subject]:
    """The model is fed as it is for its score."""
    truth, reopening = truths.of_study(folder, group_by), pick(options, ReopenOptions)
    for file in truth.images["file"]:
        file.check()
    choice = choices.choose(folder.path, {"predictions": MODEL, "classes": options.get("classes")})
    classes = choices.class_list(choice)
    with reopen(folder, reopening) as network:
        if network.task is None:
            raise ConceptLensError(
                "A shortcut is what drives a prediction, and this model returns neither classes, masks nor "
                "detections. Fit a study of the model with its head."
            )
        header = header_of(network, truth.concepts, read_header(folder.path))
        pairing = named_classes(truth, header, classes)
        if pairing is None and network.task == "classification" and truth.kind != "classes":
            pairing = Pairing({}, frozenset())
        elif pairing is None:
            # Unnamed outputs are paired with the labels by what the model predicts, which this has it keep.
            judge(folder, {"predictions": MODEL, "device": options.get("device")}, options.get("model"))
            header = header_of(network, truth.concepts, read_header(folder.path))
            kept = outputs.Outputs(truth, header, ImageArrays(folder.path, outputs.NAME).get)
            pairing = kept.pairing(None, asked=True)
        assert pairing is not None
        with as_judged(network, header) as fed:
            yield Subject(fed, truth, pairing, header.keep_shape, choice.min_score)
