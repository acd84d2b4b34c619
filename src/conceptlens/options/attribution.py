"""The options of `attribute` and `explain`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

from conceptlens.options.declare import Flag, split_numbers
from conceptlens.options.model import ModelOptions, ReopenOptions
from conceptlens.options.pixels import PixelOptions
from conceptlens.options.report import NAMES, EncoderName, VocabularyFile

TargetClass = Annotated[
    str | int | None, Flag("One of the model's classes, by name or number. Default: what it predicts.")
]


class AttributeOptions(PixelOptions, ModelOptions, total=False):
    target: TargetClass
    classes: Annotated[
        Path | str | Sequence[str] | Mapping[str, int] | None, Flag("Names the model's outputs, one a line.")
    ]
    seed: Annotated[int | None, Flag("Seeds the random concepts. Default: 0.")]


class ConceptNameOptions(ReopenOptions, total=False):
    names: Annotated[
        bool | None, Flag("Name the concepts. Default: yes.", NAMES, names=("--names/--no-names",))
    ]
    encoder: EncoderName
    vocabulary: VocabularyFile


class StudyConceptOptions(ConceptNameOptions, total=False):
    layer: Annotated[str | None, Flag("Any layer of the model. Default: one of the study's.")]


class StudyAttributionOptions(StudyConceptOptions, total=False):
    target: TargetClass
    max_images: Annotated[int | None, Flag("Images to use. Default: 80 to 400, by their size.")]


class ExplainOptions(StudyConceptOptions, total=False):
    target: TargetClass
    against: Annotated[str | int | None, Flag("Ask why the target rather than this class.")]
    box: Annotated[
        Sequence[float] | None,
        Flag("The detection or region to explain, as x0,y0,x1,y1 in pixels.", parse=split_numbers),
    ]
    top: Annotated[int | None, Flag("How many concepts to list. Default: 5.")]
