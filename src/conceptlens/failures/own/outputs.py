"""A model's outputs as a study keeps them, and the same in the labels' terms. Reading them needs no torch."""

from collections.abc import Callable
from functools import cached_property
from io import BytesIO

import numpy as np
import pandas as pd
from PIL import Image

from conceptlens.data.class_lists import ClassList
from conceptlens.data.image_file import ImageFile
from conceptlens.failures import pairing, votes
from conceptlens.failures.evaluation import BOX
from conceptlens.failures.own.suitability import named_classes, possible_numberings
from conceptlens.failures.pairing import Pairing
from conceptlens.failures.predicted import Predicted, PredictedBoxes, PredictedClasses, PredictedMasks
from conceptlens.failures.truth import Truth
from conceptlens.models.predictions.values import ClassPrediction, MaskPrediction, Prediction
from conceptlens.store.folder import Arrays
from conceptlens.store.predictions import OutputHeader

NAME = "predictions"  # of the study's `ImageArrays`
KEPT_CLASSES = 32  # a classifier's likeliest; the others count as having no probability


def as_arrays(prediction: Prediction) -> Arrays:
    if isinstance(prediction, MaskPrediction):
        buffer = BytesIO()
        Image.fromarray(prediction.labels).save(buffer, "PNG", compress_level=1)
        return {"png": np.frombuffer(buffer.getvalue(), np.uint8)}
    if isinstance(prediction, ClassPrediction):
        probabilities = np.nan_to_num(prediction.probabilities)
        best = np.argsort(-probabilities, kind="stable")[:KEPT_CLASSES]
        return {"labels": best, "scores": probabilities[best]}
    finite = np.isfinite(prediction.boxes).all(1) & np.isfinite(prediction.scores)
    return {name: getattr(prediction, name)[finite] for name in ("labels", "scores", "boxes")}


class Outputs:
    """`read` gives the `as_arrays` of each image of `truth`."""

    def __init__(
        self, truth: Truth, header: OutputHeader, read: Callable[[ImageFile], Arrays | None]
    ) -> None:
        self.truth, self.header, self._read = truth, header, read
        self._files = dict(zip(truth.images["image"].tolist(), truth.images["file"], strict=True))

    def _arrays(self, image: str) -> Arrays:
        return self._read(self._files[image]) or {}

    def _mask(self, image: str) -> np.ndarray:
        return np.asarray(Image.open(BytesIO(self._arrays(image)["png"].tobytes()), formats=["PNG"]))

    @cached_property
    def _table(self) -> pd.DataFrame:
        """A line for each detection, or for each of an image's likeliest classes, the best first."""
        outputs = list(map(self._arrays, self._files))
        joined = {name: np.concatenate([each[name] for each in outputs]) for name in outputs[0]}
        images = np.array(list(self._files), object).repeat([len(each["labels"]) for each in outputs])
        table = pd.DataFrame(
            {"image": images, "output": joined["labels"], "score": joined["scores"].astype(float)}
        )
        if "boxes" in joined:
            sizes = self.truth.images.set_index("image").loc[images, ["width", "height"]].to_numpy(float)
            table[BOX] = joined["boxes"] * np.tile(sizes, 2)
        return table

    @cached_property
    def votes(self) -> pd.DataFrame:
        if self.header.task == "segmentation":
            return votes.of_masks(self.truth, list(self._files), self._mask)
        if self.header.task == "detection":
            return votes.of_boxes(self.truth, self._table)
        return votes.of_classes(self.truth, self._table.drop_duplicates("image"))

    def pairing(self, classes: ClassList | None, asked: bool) -> Pairing | None:
        """Unless the user `asked` for the predictions, they must bear out the order of unnamed classes."""
        if named := named_classes(self.truth, self.header, classes):
            return named
        ways = possible_numberings(self.truth, self.header)
        found = pairing.borne_out(ways, self.votes)
        if found is None and asked:
            return pairing.likeliest(ways, self.votes["output"].unique().tolist(), self.votes, "the model")
        return found

    def predicted(self, paired: Pairing) -> Predicted:
        images, notes = frozenset(self._files), (*self.header.notes, *paired.notes)
        if self.header.task == "segmentation":
            names = paired.of_pixels(range(self.header.class_count or 0))
            return PredictedMasks(
                read=self._mask, names=names, images=images, concepts=paired.concepts, notes=notes
            )
        names = {each: paired.name(each) for each in self._table["output"].unique().tolist()}
        table = self._table.assign(concept=self._table["output"].map(names)).drop(columns="output")
        if self.header.task == "detection":
            return PredictedBoxes(table=table, images=images, concepts=paired.concepts, notes=notes)
        best = table.drop_duplicates("image", ignore_index=True)
        return PredictedClasses(
            table=best,
            probabilities=_probabilities(table, pd.Index(best["image"]), pd.Index(sorted(paired.concepts))),
            images=images,
            concepts=paired.concepts,
            notes=notes,
        )


def _probabilities(table: pd.DataFrame, images: pd.Index, concepts: pd.Index) -> pd.DataFrame:
    known = table[table["concept"].isin(concepts)]
    matrix = np.zeros((len(images), len(concepts)), np.float32)
    np.add.at(
        matrix,
        (images.get_indexer(known["image"]), concepts.get_indexer(known["concept"])),
        known["score"].to_numpy(np.float32),
    )
    return pd.DataFrame(matrix, columns=concepts, copy=False)
