"""The options of the search for shortcuts, and of their repair."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, TypedDict

from conceptlens.options.declare import Flag
from conceptlens.options.model import ReopenOptions
from conceptlens.options.report import NAMES, EncoderName, Overwrite, VocabularyFile


class SubjectOptions(ReopenOptions, total=False):
    classes: Annotated[
        Path | str | Sequence[str] | Mapping[int, str] | None,
        Flag("The names of the model's outputs, one a line. Default: those of the study.", metavar="FILE"),
    ]


class SearchOptions(TypedDict, total=False):
    layer: Annotated[str | None, Flag("The layer to search. Default: a deep one with a fine grid.")]
    names: Annotated[
        bool | None,
        Flag(
            "Name patches in words, and check that they do not show the class. Default: yes.",
            NAMES,
            names=("--names/--no-names",),
        ),
    ]
    encoder: EncoderName
    vocabulary: VocabularyFile


class ShortcutOptions(SearchOptions, SubjectOptions, total=False):
    pass


class RepairOptions(SubjectOptions, total=False):
    overwrite: Overwrite
