"""Which outputs are explained: the classes that a user names, or what the model predicts."""

from collections.abc import Mapping

import numpy as np

from conceptlens.errors import unknown
from conceptlens.failures.evaluation import BACKGROUND
from conceptlens.failures.pairing import by_name
from conceptlens.models.predictions.values import BoxPrediction, ClassPrediction, Prediction
from conceptlens.models.targets import Target
from conceptlens.stats.indexing import first_of_each

ClassNames = Mapping[int, str]
#: A detection is a prediction from this score on, and a class's pixels from this share of the image.
LEAST_SCORE, LEAST_SHARE = 0.5, 0.005


def class_name(label: int, names: ClassNames) -> str:
    return names.get(label, f"class {label}")


def label_of(wanted: str | int, names: ClassNames) -> int:
    """The output with this name, with it among its synonyms, or with this number."""
    if isinstance(wanted, str):
        for label, name in by_name([wanted], dict(names.items())).names.items():
            if name == wanted:
                return int(label)
    if (number := str(wanted).removeprefix("class ")).isdecimal():
        return int(number)
    raise unknown("class of the model", str(wanted), names.values())


def predicted_targets(
    prediction: Prediction, names: ClassNames, least_score: float = LEAST_SCORE
) -> list[Target]:
    """One for each class that the model sees in the image, the surest or largest first."""
    if isinstance(prediction, ClassPrediction):
        return [Target(int(prediction.probabilities.argmax()))]
    if isinstance(prediction, BoxPrediction):
        first = first_of_each(prediction.labels)
        return [
            Target(int(prediction.labels[at]), tuple(prediction.boxes[at].tolist()))
            for at in first[prediction.scores[first] >= least_score]
        ]
    shares = np.bincount(prediction.labels.ravel()) / prediction.labels.size
    largest = np.argsort(-shares, kind="stable")[: (shares >= LEAST_SHARE).sum()].tolist()
    largest.sort(key=lambda label: names.get(label, BACKGROUND if label == 0 else "").lower() == BACKGROUND)
    return [Target(label) for label in largest]
