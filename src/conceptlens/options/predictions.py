"""The options that say which predictions a study is judged by."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypedDict

from conceptlens.options.declare import Flag
from conceptlens.options.model import Device

PREDICTIONS = "Predictions"


class ReadingOptions(TypedDict, total=False):
    classes: Annotated[
        Path | str | Sequence[str] | Mapping[int, str] | None,
        Flag("The names of the model's outputs, one a line.", PREDICTIONS, metavar="FILE"),
    ]
    min_score: Annotated[
        float | None,
        Flag("Detections below this do not count. Default: the score with the best F1.", PREDICTIONS),
    ]


class PredictionOptions(ReadingOptions, total=False):
    """`fit`, `run` and `report` remember these in the study."""

    # In Python also the list that a COCO results file holds.
    predictions: Annotated[
        str | Path | Sequence[Mapping[str, Any]] | None,
        Flag(
            "COCO results, a folder of YOLO text files or of masks, a CSV file, `model` or `none`. "
            "Default: as last time, or else the model's own if it has the labels' classes.",
            PREDICTIONS,
            metavar="PATH",
        ),
    ]


class JudgingOptions(ReadingOptions, total=False):
    device: Device


class ErrorOptions(PredictionOptions, JudgingOptions, total=False):
    pass
