"""A model's predictions, judged against the labels: the value that findings, slices and comparisons use."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

Task = Literal["classification", "segmentation", "detection"]
METRICS: dict[Task, str] = {"classification": "accuracy", "segmentation": "mIoU", "detection": "AP"}

BOX = ["x0", "y0", "x1", "y1"]  # in the image's pixels
PREDICTED_BOX = [f"predicted_{corner}" for corner in BOX]
LABELLED_BOX = [f"labelled_{corner}" for corner in BOX]
BACKGROUND = "background"  # a segmenter's class for the pixels that no label covers


@dataclass(frozen=True)
class SplitScore:
    split: str
    images: int
    objects: int
    value: float


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Every table has a plain range index. A table that does not apply to the task is empty.

    Attributes:
        value: Accuracy, mean IoU or COCO's AP over IoU 0.5 to 0.95, from 0 to 1.
        source: Where the predictions came from: "the model", or a path.
        images: The judged images, also those without labels: `image`, `split` and `group`.
        concepts: A line for each judged concept, worst first: `concept`, `value` (its recall, IoU or AP),
            and the numbers of `objects`, of those `found`, of those `confused` (taken for another class),
            and of `false_detections`.
        confusions: `concept`, `taken_for`, `count` and the concept's `total`, most frequent first. They count
            objects, and for a segmenter pixels.
        objects: A line for each labelled object. Crowd regions and objects marked as difficult are none.

            - `key` (its sample's, or missing), `image`, `split`, `group`, `concept`, `annotation_id`,
              `area` (a share of the image), `x0`, `y0`, `x1`, `y1`, and in a study its sample's `row`
            - `missed`: the model did not give it its class. `taken_for`: the class that it gave instead, if
              any. `outcome` says both in a word: "found", "confused" or "missed".
            - `error`: "class", "location" or "miss", and missing for a found object.
            - `score`: of the prediction behind the outcome. For a plain miss, that of the right detection
              which stayed under `min_score`, if there is one. `predicted_x0` and so on are its box.
            - `iou`: with that box, or of the object's pixels with the predicted ones.
            - `recall`: for a segmenter, the share of its pixels that got its class. It is found from 0.5 on.
        detections: All of a detector's output, surest first: `image`, `concept`, `score`, the box, and
            `error`, which is one of TIDE's kinds, or missing for a detection that is right or not judged.
            `on` is the concept of the object that it is right or wrong about, `labelled_x0` and so on
            are its box, and `iou` is their overlap.
        hits: For each detection and each of COCO's ten IoU thresholds: 1 if right, 0 if wrong, −1 if ignored.
        pixels: A segmenter's confusion matrix for each image: `image`, `concept`, `predicted`, `count`.
        kinds: For a detector, TIDE's six kinds of error: `kind`, the `cost` in AP at IoU 0.5 (from 0 to 1),
            and their `count` from `min_score` on.
        min_score: The score from which a detection counts in `objects` and `false_detections`.
        ap50: A detector's AP at IoU 0.5.
    """

    task: Task
    value: float
    source: str
    images: pd.DataFrame
    concepts: pd.DataFrame
    confusions: pd.DataFrame
    objects: pd.DataFrame
    detections: pd.DataFrame = field(default_factory=pd.DataFrame)
    hits: np.ndarray = field(default_factory=lambda: np.empty((0, 10), np.int8))
    pixels: pd.DataFrame = field(default_factory=pd.DataFrame)
    kinds: pd.DataFrame = field(default_factory=pd.DataFrame)
    splits: tuple[SplitScore, ...] = ()  # empty unless the judged images are of several splits
    min_score: float | None = None
    ap50: float | None = None
    notes: tuple[str, ...] = ()

    @property
    def metric(self) -> str:
        return METRICS[self.task]

    @property
    def false_detections(self) -> pd.DataFrame:
        """The wrong ones of `detections`, from `min_score` on."""
        if self.detections.empty:
            return self.detections
        wrong = self.detections["error"].notna() & (self.detections["score"] >= self.min_score)
        return self.detections[wrong].reset_index(drop=True)
