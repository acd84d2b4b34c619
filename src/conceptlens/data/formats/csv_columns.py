"""What the CSV files of classes and of boxes share: their columns' names, and how they are found."""

import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from conceptlens.data.dataset import Unusable
from conceptlens.data.folders import portable
from conceptlens.data.formats.base import Source
from conceptlens.data.images import SUFFIXES
from conceptlens.data.tables import Table
from conceptlens.data.text import peek

TABLE_SUFFIXES = (".csv", ".tsv")
# Headings as `tables.heading` spells them. Where a file has several, the earliest here is taken.
FILE = (
    "filename",
    "file",
    "filepath",
    "imagepath",
    "imgpath",
    "path",
    "imagename",
    "imagefile",
    "image",
    "img",
    "imageid",
    "imgid",
    "fname",
    "id",
)
LABEL = (
    "labelname",
    "classname",
    "categoryname",
    "label",
    "class",
    "category",
    "labels",
    "target",
    "classid",
    "categoryid",
    "labelid",
)
SPLIT = ("split", "subset", "set", "dataset", "partition")
SCORE = ("score", "confidence", "conf")

_NOT_LABELS = re.compile(r"pred|result|submission|output|suspect", re.IGNORECASE)


def is_image_name(cell: str) -> bool:
    return PurePosixPath(portable(cell)).suffix.lower() in SUFFIXES


def image_name(cell: str) -> str:
    """A spreadsheet or pandas may have written the id 17 as 17.0."""
    return re.sub(r"^(\d+)\.0$", r"\1", portable(cell))


def label_text(cell: str) -> str:
    return re.sub(r"^(\d+)[.,]0+$", r"\1", cell)


def files(source: Source, parse: Callable[[str], Table | None]) -> list[Path]:
    """The tables whose start `parse` accepts. In a folder, a model's output is passed over."""
    found = []
    for file in source.files(TABLE_SUFFIXES)[:16]:
        try:
            if (source.is_file or not _NOT_LABELS.search(file.stem)) and parse(
                peek(file)[: 2**14].decode(errors="replace")
            ):
                found.append(file)
        except Unusable:
            continue
    return found
