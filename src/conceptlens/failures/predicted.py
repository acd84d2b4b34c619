"""Predictions in the labels' terms: their image names and their concepts.

A class that is no concept keeps a name of its own.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False, kw_only=True)
class _Predictions:
    images: frozenset[str]  # those that the model saw; only they are judged
    concepts: frozenset[str]  # those that the model has a class for; only they are judged
    source: str = "the model"  # for messages
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class PredictedClasses(_Predictions):
    table: pd.DataFrame  # a line for each image: `image`, `concept`, and `score`, which may be missing
    probabilities: pd.DataFrame | None = None  # aligned with `table`, with a column for each concept


@dataclass(frozen=True, eq=False, kw_only=True)
class PredictedBoxes(_Predictions):
    table: pd.DataFrame  # a line for each detection: `image`, `concept`, `score`, `x0`, `y0`, `x1`, `y1`


@dataclass(frozen=True, eq=False, kw_only=True)
class PredictedMasks(_Predictions):
    read: Callable[[str], np.ndarray]  # an image's name → its class ids, at any size that spans the image
    names: Mapping[int, str]  # of the ids. `evaluation.BACKGROUND` is among them if the model has that class.


Predicted = PredictedClasses | PredictedBoxes | PredictedMasks
