"""Corrects a CSV file of boxes or of classes. Rows that no edit is about stay as they are, byte for byte."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from conceptlens.data import class_lists
from conceptlens.data.dataset import Box, Origin, Unusable
from conceptlens.data.formats import csv_boxes, csv_classes
from conceptlens.data.formats.csv_columns import FILE, LABEL, SPLIT, image_name, label_text
from conceptlens.data.images import Size
from conceptlens.data.tables import Table
from conceptlens.data.text import clean_name, is_set, read_text
from conceptlens.data.writing.base import Originals
from conceptlens.data.writing.edits import Edits, clipped, plain
from conceptlens.data.writing.files import encoded_like, ending, line_end
from conceptlens.data.writing.listed import listed_writer

Row = list[str]
_ABOUT_THE_IMAGE = (*FILE[:-1], *SPLIT, "width", "height", "imagewidth", "imageheight")


class _Sheet:
    """A table whose rows can be replaced. A row is known by the number of its last line."""

    def __init__(self, file: Path, table: Table | None, originals: Originals) -> None:
        assert table  # the reader has accepted the file
        self.file, self.table, self.rows = file, table, dict(table.rows)
        self.replaced: dict[int, list[Row]] = {}
        self._originals = originals
        self._lines: dict[tuple[str, str | None], list[int]] = defaultdict(list)
        for line, row in table.rows:
            self._lines[image_name(table.cell(row, FILE)), table.cell(row, SPLIT) or None].append(line)

    def lines_of(self, origin: Origin | None) -> list[int]:
        assert origin
        return self._lines[origin.name, origin.split]

    def label_cells(self, column: int | None) -> dict[str, dict[int, str]]:
        """For each concept, what its rows hold in the columns of labels, such as a name and a number."""
        if column is None:
            return defaultdict(dict)
        columns = {column, *(place for place, name in enumerate(self.table.headings) if name in LABEL)}
        models = {clean_name(label_text(row[column])): row for row in self.rows.values() if row[column]}
        concepts, _ = class_lists.name_labels(sorted(models), self._originals.request)
        ids = {concept: str(id) for id, concept in self._originals.dataset.categories.items()}
        cells = {
            concept: {
                place: ids.get(concept, concept) if self._holds_numbers(place) else concept
                for place in columns
            }
            for concept in self._originals.concepts
        }
        return cells | {
            concepts[label]: {place: row[place] for place in columns} for label, row in models.items()
        }

    def _holds_numbers(self, column: int) -> bool:
        return label_text(self.table.rows[0][1][column]).isdecimal()

    def content(self) -> bytes:
        text = read_text(self.file)
        lines, end = list(io.StringIO(text, newline="")), line_end(text)
        reader = csv.reader(lines, delimiter=self.table.separator, skipinitialspace=True)
        result, start = io.StringIO(newline=""), 0
        writer = csv.writer(result, delimiter=self.table.separator, lineterminator=end)
        for _ in reader:
            line = reader.line_num
            written, start = "".join(lines[start:line]), line
            if line not in self.replaced:
                result.write(written)
            for row in self.replaced.get(line, ()):
                if row is self.rows[line]:
                    result.write(written if ending(written) else written + end)
                else:
                    writer.writerow(row)
        return encoded_like(result.getvalue(), self.file.read_bytes())


def _with(row: Row, cells: dict[int, str]) -> Row:
    return [cells.get(place, cell) for place, cell in enumerate(row)]


class _BoxColumns:
    """Writes a box as the table's other boxes are written."""

    def __init__(self, table: Table) -> None:
        found = csv_boxes.layout_of(table.headings)
        assert found
        self.layout, self.columns = found
        boxes, cells = [], []
        for _, row in table.rows:
            try:
                boxes.append(csv_boxes.box_of(table, row, *found))
            except Unusable:
                continue
            cells += [row[place] for place in self.columns]
        self._in_shares = csv_boxes.in_shares(boxes)
        self._example = cells[0]
        self._comma = len(self.columns) > 1 and any("," in cell for cell in cells)
        whole = not self._comma and not any("." in cell for cell in cells)
        self._digits = 6 if self._in_shares else 0 if whole else 2

    def cells(self, box: Box, size: Size) -> dict[int, str]:
        start, end = (np.reshape(box, (2, 2)) / (size[::-1] if self._in_shares else 1)).round(self._digits)
        values = {
            "corners": (*start, *end),
            "corner and size": (*start, *end - start),
            "centre and size": (*(start + end) / 2, *end - start),
        }[self.layout]
        texts = [np.format_float_positional(plain(value, max(self._digits, 1)), trim="-") for value in values]
        if len(self.columns) == 1:
            rest = iter(texts)
            return {self.columns[0]: re.sub(r"[^\s,;\[\]()]+", lambda _: next(rest), self._example)}
        texts = [text.replace(".", ",") if self._comma else text for text in texts]
        return dict(zip(self.columns, texts, strict=True))


def _correct_boxes(file: Path, edits: Sequence[Edits], originals: Originals) -> bytes:
    sheet = _Sheet(file, csv_boxes.parse(read_text(file)), originals)
    table, boxes = sheet.table, _BoxColumns(sheet.table)
    labels = sheet.label_cells(table.column(LABEL))
    # A new row takes over what is said of its image, and what is the same in all rows.
    blank = {
        place: "0" if name == "difficult" else ""
        for place, name in enumerate(table.headings)
        if place in boxes.columns
        or name in LABEL
        or not (
            name in _ABOUT_THE_IMAGE
            or place == table.column(FILE)
            or len({row[place] for _, row in table.rows}) == 1
        )
    }
    for each in edits:
        size, lines = each.image.size, sheet.lines_of(each.image.origin)
        rows = {line: [sheet.rows[line]] for line in lines}
        for change in each.changes:
            cells = labels[change.concept] if change.concept else {}
            cells = cells | (boxes.cells(clipped(change.box, size), size) if change.box else {})
            line = int(change.region.id)
            rows[line] = [] if change.removed else [_with(sheet.rows[line], cells)]
        empty = _with(sheet.rows[lines[-1]], blank)
        if each.additions and not any(sheet.rows[lines[-1]][place] for place in boxes.columns):
            rows[lines[-1]] = []  # it only listed the image
        rows[lines[-1]] += [
            _with(empty, labels[added.concept] | boxes.cells(added.box, size)) for added in each.additions
        ]
        if not any(rows.values()):
            rows[lines[-1]] = [empty]  # the image stays, without objects
        sheet.replaced |= {line: new for line, new in rows.items() if new != [sheet.rows[line]]}
    return sheet.content()


def _flags(table: Table) -> dict[str, dict[int, str]]:
    """For a table with a column for each class: each concept's cells, spelt as in the table."""
    columns = csv_classes.class_columns_of(table)
    spelt = {is_set(row[place]): row[place] for _, row in table.rows for place in columns}
    return {
        clean_name(table.header[own]): {place: spelt[place == own] for place in columns} for own in columns
    }


def _correct_classes(file: Path, edits: Sequence[Edits], originals: Originals) -> bytes:
    sheet = _Sheet(file, csv_classes.parse(read_text(file)), originals)
    column = csv_classes.label_column_of(sheet.table)
    labels = _flags(sheet.table) if column is None else sheet.label_cells(column)
    for each in edits:
        (change,) = each.changes
        for line in sheet.lines_of(each.image.origin):
            cells = labels.get(change.concept or "", {})
            sheet.replaced[line] = [] if change.removed else [_with(sheet.rows[line], cells)]
    return sheet.content()


BOXES = listed_writer(_correct_boxes, (".csv", ".tsv"))
CLASSES = listed_writer(_correct_classes, (".csv", ".tsv"))
