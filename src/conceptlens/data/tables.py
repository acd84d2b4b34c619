"""CSV files as spreadsheets and scripts save them: with any usual separator, and perhaps a title."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from conceptlens.data.dataset import Unusable
from conceptlens.data.text import MAX_LABEL_BYTES, number, read_text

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
    separator: str = ","

    def column(self, names: Iterable[str]) -> int | None:
        return first_column(self.headings, names)

    def cell(self, row: list[str], names: Iterable[str]) -> str:
        """The row's cell in the first of these columns that the table has. Empty if it has none."""
        place = self.column(names)
        return "" if place is None else row[place]

    def number(self, cell: str) -> float:
        """Also with a decimal comma. In `1,234` it may part the thousands, so that is refused."""
        if re.fullmatch(r"-?\d+,\d+([eE][-+]?\d+)?", cell) and not re.fullmatch(
            r"-?[1-9]\d{0,2},\d{3}", cell
        ):
            cell = cell.replace(",", ".")
        return number(cell)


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


def parse_table(
    text: str,
    is_header: Callable[[list[str]], bool],
    header_for: Callable[[list[str]], Sequence[str] | None] = lambda cells: None,
) -> Table | None:
    """The rows below the first one whose headings `is_header` accepts, or None if there is no such row.

    `header_for` gives the header that a row of data implies, for a file that was saved without one.
    """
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
        raise Unusable("label file is not valid CSV", str(error)) from None
    return Table(header, list(map(heading, header)), rows, separator)


def read_table(
    file: Path,
    is_header: Callable[[list[str]], bool],
    header_for: Callable[[list[str]], Sequence[str] | None] = lambda cells: None,
    limit: int = MAX_LABEL_BYTES,
) -> Table | None:
    """`parse_table` for a file."""
    return parse_table(read_text(file, limit), is_header, header_for)
