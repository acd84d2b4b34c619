"""What a report shows of the model's errors. `static/study/outcomes.js` reads the payload."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from conceptlens.failures import summary
from conceptlens.failures.evaluation import BOX, PREDICTED_BOX
from conceptlens.failures.predicted import PredictedMasks
from conceptlens.failures.scores.pixels import resized
from conceptlens.failures.scores.segmentation import ClassMaps
from conceptlens.failures.scores.weighted import scorer
from conceptlens.failures.study import Judged
from conceptlens.failures.wording import KINDS, TASKS, score_text
from conceptlens.report.box_crops import BoxCrop, box_crops
from conceptlens.report.page import data_uri
from conceptlens.report.privacy import file_name

CONCEPTS = 200  # in the table, the worst first
CONFUSIONS = 30
CROPS = 18  # of each kind of false detection
LISTED_DETECTIONS = 10_000  # in the download
MAP_SIDE = 256  # of a picture of wrong pixels
MAP_BYTES = 2_500_000  # of all of them

Json = dict[str, Any]


@dataclass(frozen=True)
class Line:
    """A concept or a confusion, with the samples that it fails on."""

    figures: Any  # its line of the evaluation's table
    rows: list[int]


class ShownErrors:
    def __init__(self, judged: Judged) -> None:
        self.judged, self.evaluation = judged, judged.evaluation
        self.words, self.kinds = TASKS[self.evaluation.task], KINDS
        self.failing = summary.failing_concepts(self.evaluation)
        self.lowest = summary.lowest_concepts(self.evaluation)
        training, others = summary.training_and_other_splits(self.evaluation)
        self.splits = others + training  # a training split says least about the model
        self.real_confusions = summary.real_confusions(self.evaluation)

    def score(self, value: float | None = None) -> str:
        return score_text(self.evaluation, value)

    @cached_property
    def concepts(self) -> list[Line]:
        return [
            Line(each, summary.sample_rows(summary.failed_objects(self.evaluation, each.concept)))
            for each in self.evaluation.concepts.head(CONCEPTS).itertuples()
        ]

    @cached_property
    def confusions(self) -> list[Line]:
        """The real confusions, and then the most frequent of the others."""
        table = pd.concat([self.real_confusions, self.evaluation.confusions])
        table = table[table["concept"].isin(self.evaluation.objects["concept"])]
        return [
            Line(
                each,
                summary.sample_rows(summary.confused_objects(self.evaluation, each.concept, each.taken_for)),
            )
            for each in table.drop_duplicates(["concept", "taken_for"]).head(CONFUSIONS).itertuples()
        ]

    @cached_property
    def by_split(self) -> dict[str, dict[str, float]]:
        """For each split, each concept's value."""
        score, images = scorer(self.evaluation), self.evaluation.images
        values = {
            each.split: score((images["split"] == each.split).to_numpy(float))[1]
            for each in self.evaluation.splits
        }
        return {
            split: dict(zip(self.evaluation.concepts["concept"], each, strict=True))
            for split, each in values.items()
        }

    @cached_property
    def false_crops(self) -> dict[str, list[BoxCrop]]:
        """For each kind of false detection, pictures of the surest ones, each from another group."""
        false = self.evaluation.false_detections
        if false.empty:
            return {}
        images = self.judged.truth.images.set_index("image")
        groups, files = images["group"], images["file"]
        surest = false.assign(group=false["image"].map(groups)).drop_duplicates(["error", "group"])
        return {
            kind: box_crops(files, surest[surest["error"] == kind].head(CROPS))
            for kind in false["error"].value_counts().index
        }

    def groups(self) -> list[list[int]]:
        """The sets of samples that a button opens."""
        return [line.rows for line in (*self.confusions, *self.concepts)]

    def payload(self, rows: np.ndarray, pictured: Sequence[int]) -> Json:
        """`rows` are the report's samples, and `pictured` those with a picture, the most needed first."""
        objects = self.evaluation.objects
        shown = objects[objects["row"].isin(rows)]
        fields = shown[["outcome", "taken_for", "error", "score", "iou", "recall"]].round(3)
        boxes = shown[PREDICTED_BOX].round(1).to_numpy(float)
        outcomes: dict[int, list[Any]] = {}
        for row, line, box in zip(shown["row"].tolist(), _lines(fields), boxes.tolist(), strict=True):
            outcomes.setdefault(row, []).append([*line, None if np.isnan(box[0]) else box])
        false = self.evaluation.false_detections.head(LISTED_DETECTIONS)
        if len(false):
            false = false.assign(image=false["image"].map(file_name))[
                ["image", "concept", "score", *BOX, "error", "on"]
            ]
        return {
            "task": self.evaluation.task,
            "outcomes": outcomes,
            "falseDetections": {"columns": false.columns.tolist(), "lines": _lines(false.round(3))},
            **self._wrong_pixels(
                objects.drop_duplicates("row").set_index("row")["image"].reindex(pictured).dropna()
            ),
        }

    def _wrong_pixels(self, images: pd.Series) -> Json:
        """`images` holds each pictured sample's image, by row."""
        predicted = self.judged.predicted
        if not isinstance(predicted, PredictedMasks):
            return {}
        maps = ClassMaps(self.judged.truth, predicted, self.judged.truth.concepts)
        sizes = self.judged.truth.images.set_index("image")[["height", "width"]]
        pictures, budget = {}, MAP_BYTES
        for image in images.unique():
            labelled, answered, _ = maps(image)
            pictures[image] = _wrong_pixel_picture(labelled, answered, *sizes.loc[image])
            if (budget := budget - len(pictures[image])) < 0:
                break
        places = pd.Index(list(pictures)).get_indexer(images)
        return {
            "classes": maps.classes.tolist(),
            "maps": list(pictures.values()),
            "mapOf": {
                int(row): int(place) for row, place in zip(images.index, places, strict=True) if place >= 0
            },
        }


def _wrong_pixel_picture(labelled: np.ndarray, predicted: np.ndarray, height: int, width: int) -> str:
    """A right pixel is black. A wrong one holds its labelled and predicted class plus 1, in 12 bits each."""
    scale = min(1, MAP_SIDE / max(height, width))
    size = max(1, round(height * scale)), max(1, round(width * scale))
    true, given = (resized(each.reshape(width, height).T, *size) + 1 for each in (labelled, predicted))
    codes = np.where((true > 0) & (true != given), true.clip(max=4095) << 12 | given.clip(max=4095), 0)
    buffer = BytesIO()
    Image.fromarray(np.stack([codes >> 16, codes >> 8, codes], -1).astype(np.uint8)).save(
        buffer, "WEBP", lossless=True, quality=25, method=1
    )
    return data_uri(buffer.getvalue(), "image/webp")


def _lines(table: pd.DataFrame) -> list[list[Any]]:
    """With None where JSON has no value."""
    return table.astype(object).where(table.notna(), None).to_numpy().tolist()
