"""What a model predicts for one image. Classes are indices into the network's `class_names`."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Task = Literal["classification", "segmentation", "detection"]


@dataclass(frozen=True, eq=False)
class ClassPrediction:
    #: float32, one for each class. They add up to 1, unless the model judges each class on its own.
    probabilities: np.ndarray


@dataclass(frozen=True, eq=False)
class MaskPrediction:
    #: Each pixel's class, as uint8 or uint16. The map has the size of the input and spans the whole image.
    labels: np.ndarray


@dataclass(frozen=True, eq=False)
class BoxPrediction:
    """The detections, best first, down to the lowest score that the detector gives out."""

    #: n × 4 float32: x0, y0, x1, y1, as shares of the image's width and height.
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray


Prediction = ClassPrediction | MaskPrediction | BoxPrediction
