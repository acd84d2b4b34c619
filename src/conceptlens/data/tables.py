"""CSV files as spreadsheets and scripts save them: with any usual separator, and perhaps a title."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from conceptlens.data.dataset import Unusable
from conceptlens.data.text import MAX_LABEL_BYTES, read_text

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 20  # how far down the header is looked for


def heading(text: object) -> str:
    """A column's name as it is compared: `File name`, `file_name` and `filename` are one."""
    return re.sub(r"[\W_]+", "", str(text).casefold())


def first_column(headings: Sequence[str], names: Iterable[str]) -> int | None:
    """The place of the first of `names` that is among the headings."""
    return next((headings.index(name) for name in names if name in headings), None)


@dataclass(frozen=True)
class Table:
    """`headings` have been through `heading`, and `header` holds them as written."""

    header: list[str]
    headings: list[str]
    rows: list[tuple[int, list[str]]]  # each with its line's number, and at least as long as the header


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


def _first_row(text: str, wanted: Callable[[list[str]], bool]) -> tuple[str, int, list[str]] | None:
    """The separator with which a row near the top is `wanted`, and that row's line and cells."""
    top = text[: 2**16]
    for separator in sorted(_SEPARATORS, key=top.count, reverse=True):
        for line, cells in islice(_rows(top, separator), _TITLE_ROWS):
            if wanted(cells):
                return separator, line, cells
    return None


def read_table(
    file: Path,
    is_header: Callable[[list[str]], bool],
    header_for: Callable[[list[str]], Sequence[str] | None] = lambda cells: None,
    limit: int = MAX_LABEL_BYTES,
) -> Table | None:
    """The rows below the first one whose headings `is_header` accepts, or None if there is no such row.

    `header_for` gives the header that a row of data implies, for a file that was saved without one.
    """
    text = read_text(file, limit)
    try:
        if found := _first_row(text, lambda cells: is_header(list(map(heading, cells)))):
            separator, start, header = found[0], found[1] + 1, found[2]
        elif found := _first_row(text, lambda cells: header_for(cells) is not None):
            separator, start, header = found[0], found[1], list(header_for(found[2]) or ())
        else:
            return None
        rows = [
            (line, cells + [""] * (len(header) - len(cells)))
            for line, cells in _rows(text, separator)
            if line >= start and cells != header
        ]
    except csv.Error as error:
        raise Unusable("label file is not valid CSV", f"{file}: {error}") from None
    return Table(header, list(map(heading, header)), rows)
