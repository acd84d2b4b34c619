"""The options of the label check."""

from typing import Annotated

from conceptlens.options.declare import Flag
from conceptlens.options.predictions import PredictionOptions
from conceptlens.options.report import NAMES, EncoderName


class SuspectOptions(PredictionOptions, total=False):
    names: Annotated[
        bool | None,
        Flag(
            "Take the naming encoder's second opinion on wrong classes. Default: yes.",
            NAMES,
            names=("--names/--no-names",),
        ),
    ]
    encoder: EncoderName
    crops: Annotated[int | None, Flag("The most crops to encode. Default: 150.", NAMES)]
