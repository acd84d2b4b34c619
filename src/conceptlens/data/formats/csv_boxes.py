"""A CSV file with a row for each box: its image, its class, and four numbers that the header explains."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from conceptlens.data import class_lists
from conceptlens.data.canvas import SCORED, Canvas
from conceptlens.data.dataset import Box, Dataset, Request, Tally, Unusable
from conceptlens.data.formats import csv_columns
from conceptlens.data.formats.base import Source
from conceptlens.data.formats.csv_columns import FILE, LABEL, image_name, is_image_name, label_text
from conceptlens.data.formats.listed import Listed, listed_format, read_listed
from conceptlens.data.tables import Table, first_column, parse_table
from conceptlens.data.text import clean_name, is_set, read_text, shown
from conceptlens.errors import ConceptLensError

Layout = Literal["corners", "corner and size", "centre and size"]

_UNNAMED = "object"
_SIZES = ("w h", "boxwidth boxheight", "bboxwidth bboxheight", "bboxw bboxh", "width height")
_HEADINGS: tuple[tuple[Layout, list[str]], ...] = (
    *(
        ("corners", each.split())
        for each in (
            "xmin ymin xmax ymax",
            "x1 y1 x2 y2",
            "x0 y0 x1 y1",
            "left top right bottom",
            "xtl ytl xbr ybr",
        )
    ),
    *(
        ("centre and size", f"{centre} {size}".split())
        for centre in ("xcenter ycenter", "xcentre ycentre", "centerx centery", "cx cy", "xc yc")
        for size in _SIZES
    ),
    *(
        ("corner and size", f"{corner} {size}".split())
        for corner in ("xmin ymin", "left top", "bboxx bboxy", "x y")
        for size in _SIZES
    ),
    ("corner and size", ["bbox"]),  # as COCO has it: [x, y, width, height]
)


def layout_of(headings: list[str]) -> tuple[Layout, list[int]] | None:
    """What the box's numbers mean, and their columns. Four corners are a polygon, and no box."""
    fitting = (
        (layout, names) for layout, names in _HEADINGS if set(names) <= set(headings) and "x3" not in headings
    )
    return next(((layout, list(map(headings.index, names))) for layout, names in fitting), None)


def parse(text: str) -> Table | None:
    def header_for(cells: list[str]) -> list[str] | None:  # Keras RetinaNet's form
        fits = (
            len(cells) == 6
            and is_image_name(cells[0])
            and all(re.fullmatch(r"[\d.]+", each) for each in cells[1:5])
        )
        return (
            ["file", "x1", "y1", "x2", "y2", "label"]
            if fits and not re.fullmatch(r"[\d.]+", cells[5])
            else None
        )

    return parse_table(
        text, lambda row: first_column(row, FILE) is not None and bool(layout_of(row)), header_for
    )


@dataclass(frozen=True, slots=True)
class _Row:
    line: int
    label: str
    box: Box
    difficult: bool


def box_of(table: Table, row: list[str], layout: Layout, columns: list[int]) -> Box:
    cells = [row[place] for place in columns]
    if len(cells) == 1:
        cells = re.split(r"[\s,;]+", cells[0].strip("[]() "))
    if len(cells) != 4 or any(row[len(table.header) :]):
        raise Unusable("row that has not four numbers for its box", shown(row))
    x, y, third, fourth = map(table.number, cells)
    if layout == "corners":
        return min(x, third), min(y, fourth), max(x, third), max(y, fourth)
    if layout == "centre and size":
        x, y = x - third / 2, y - fourth / 2
    return x, y, x + third, y + fourth


def in_shares(boxes: list[Box]) -> bool:
    """Whether a table's boxes are shares of the image's sides, and not pixels."""
    return bool(boxes) and all(value <= 1.5 for box in boxes for value in box)


def _images(
    file: Path, table: Table, layout: Layout, columns: list[int], notes: Tally
) -> list[Listed[list[_Row]]]:
    """A row without a box lists an image without objects."""
    # `width` and `height` are the image's unless they are the box's.
    taken = {table.headings[place] for place in columns}
    sides = [[name for name in (f"image{side}", side) if name not in taken] for side in ("height", "width")]
    images: dict[tuple[str, str], Listed[list[_Row]]] = {}
    for line, row in table.rows:
        name, split = image_name(table.cell(row, FILE)), table.cell(row, csv_columns.SPLIT)
        try:
            if not name:
                raise Unusable("row without a file")
            if (name, split) not in images:
                height, width = (table.number(table.cell(row, names) or "0") for names in sides)
                images[name, split] = Listed(name, [], size=(height, width), split=split or None)
            if table.number(table.cell(row, ("rotation", "angle")) or "0"):
                raise Unusable("rotated box, whose pivot a table does not give", "export it as COCO")
            if any(row[place] for place in columns):
                label = _UNNAMED if table.column(LABEL) is None else label_text(table.cell(row, LABEL))
                box, difficult = box_of(table, row, layout, columns), is_set(table.cell(row, ["difficult"]))
                images[name, split].labels.append(_Row(line, clean_name(label), box, difficult))
        except Unusable as fault:
            fault.count(notes, f"{file.name}, line {line}")
    return list(images.values())


def _read_file(file: Path, request: Request) -> Dataset:
    table, notes = parse(read_text(file)), Tally()
    if not table or not (found := layout_of(table.headings)):
        raise ConceptLensError(
            f"{file} has no columns of boxes. Start it with file,label,xmin,ymin,xmax,ymax."
        )
    layout, columns = found
    images = _images(file, table, layout, columns, notes)
    rows = [row for image in images for row in image.labels]
    relative = in_shares([row.box for row in rows])
    if table.headings[columns[0]] in ("x", "bbox"):
        if relative:
            raise ConceptLensError(
                f"The boxes in {file} are shares of the image, and x and y may be a corner or the centre. "
                "Name the columns xmin,ymin,w,h or x_center,y_center,w,h."
            )
        notes.add("file whose boxes are read as their top left corner, width and height", file.name)
    if table.column(LABEL) is None:
        notes.add(f"file without a column named label, whose boxes are the concept {_UNNAMED!r}", file.name)
    labels = sorted({row.label for row in rows})
    concepts, categories = class_lists.name_labels(labels, request, numbers_are_ids=True)
    scored = table.column(csv_columns.SCORE) is not None

    def draw(canvas: Canvas, listed: list[_Row]) -> None:
        height, width = canvas.size if relative else (1, 1)
        for row in listed:
            x0, y0, x1, y1 = row.box
            box = x0 * width, y0 * height, x1 * width, y1 * height
            with canvas.annotation(row.line):
                canvas.add_box(concepts[row.label], row.line, box, difficult=row.difficult)
        if scored:
            canvas.note(SCORED)

    return replace(read_listed("csv-boxes", file, images, draw, request, notes), categories=categories)


def _files(source: Source) -> list[Path]:
    return csv_columns.files(source, parse)


FORMAT = listed_format("csv-boxes", _files, _read_file, takes=("images", "class_names"))
