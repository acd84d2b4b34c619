"""The options that say how a study is analysed, and what its report holds."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, TypedDict

from conceptlens.options.declare import Flag
from conceptlens.options.fit import FitOptions, GroupBy
from conceptlens.options.model import ReopenOptions
from conceptlens.options.predictions import ErrorOptions

NAMES = "Names"

Overwrite = Annotated[bool | None, Flag("Replace a file that conceptlens did not write, or that was edited.")]
# In Python also an `Encoder`.
EncoderName = Annotated[
    str | Any | None,
    Flag("A SigLIP or CLIP model: a Hugging Face repository or a folder. Default: SigLIP.", NAMES),
]
VocabularyFile = Annotated[
    Path | str | Iterable[str] | None, Flag("Your own words, one word or phrase a line.", NAMES)
]


class DistanceOptions(TypedDict, total=False):
    distance: Annotated[str | None, Flag("cosine (default) or euclidean.")]
    group_by: GroupBy
    exclude_same_image: Annotated[
        bool | None,
        Flag(
            "Leave out neighbours from a sample's own image and its group. Default: yes.",
            names=("--exclude-same-image/--include-same-image",),
        ),
    ]


class AnalysisOptions(DistanceOptions, total=False):
    k: Annotated[int | None, Flag("Neighbours in precision@k and AP@k. Default: 5.", names=("--k", "-k"))]
    seed: Annotated[int | None, Flag("Seeds the map, the cuts and the shuffles. Default: the study's.")]


class SimilarOptions(DistanceOptions, ReopenOptions, total=False):
    pass


class ResultOptions(ErrorOptions, total=False):
    """What decides a study's results and findings."""

    names: Annotated[
        bool | None, Flag("Name what is found in words. Default: yes.", NAMES, names=("--names/--no-names",))
    ]
    encoder: EncoderName
    vocabulary: VocabularyFile
    crops: Annotated[int | None, Flag("The most crops to encode. Default: by the study's size.", NAMES)]


class ReportOptions(ResultOptions, total=False):
    overwrite: Overwrite


class RunOptions(FitOptions, ReportOptions, total=False):
    pass
