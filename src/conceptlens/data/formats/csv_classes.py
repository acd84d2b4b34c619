"""A CSV file with a row for each image: its file, and its class or a column of 0 and 1 for each class."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from conceptlens.data import class_lists
from conceptlens.data.canvas import Canvas
from conceptlens.data.dataset import Dataset, Request, Tally, Unusable
from conceptlens.data.formats import class_folders, csv_columns
from conceptlens.data.formats.base import Source
from conceptlens.data.formats.csv_columns import FILE, LABEL, SPLIT, image_name, is_image_name, label_text
from conceptlens.data.formats.listed import Listed, NoLabels, listed_format, read_listed
from conceptlens.data.tables import Table, first_column, parse_table
from conceptlens.data.text import clean_name, is_set, read_text
from conceptlens.errors import ConceptLensError

# Columns which show that the rows are objects in the images, and not the images' classes.
_GEOMETRY = re.compile(
    r"[xy](min|max|\d|center|centre)|b?box.*|encodedpixels|rle|(mask|segmentation|polygon)s?(path|file)?|.*shapeattributes"
)
_NAMED_AS_LABELS = re.compile(r"label|annot|class|truth|metadata|train|val|test", re.IGNORECASE)


def parse(text: str) -> Table | None:
    def is_header(headings: list[str]) -> bool:
        names_file = any(each.endswith(("jpg", "jpeg", "png")) for each in headings)  # `a.jpg,path` is a row
        return len(headings) > 1 and not names_file and first_column(headings, FILE) is not None

    def header_for(cells: list[str]) -> list[str] | None:
        return ["file", "label"] if len(cells) == 2 and is_image_name(cells[0]) else None

    return parse_table(text, is_header, header_for)


def label_column_of(table: Table) -> int | None:
    """By its name. A table's only other column, such as `breed`, holds labels if its values repeat."""
    if (named := table.column(LABEL)) is not None:
        return named
    others = [place for place, name in enumerate(table.headings) if name and name not in (*FILE, *SPLIT)]
    if len(others) == 1 and 2 * len({row[others[0]] for _, row in table.rows}) <= len(table.rows):
        return others[0]
    return None


def class_columns_of(table: Table) -> list[int]:
    """The columns that hold only 0 and 1, in a table that has no column of labels."""
    flags = {"0", "1", "0.0", "1.0", "true", "false"}
    places = (place for place, name in enumerate(table.headings) if name and name not in FILE)
    return [place for place in places if all(row[place].lower() in flags for _, row in table.rows)]


def _labels_images(text: str) -> Table | None:
    table = parse(text.rpartition("\n")[0] if len(text) > 2**13 else text)  # the last row may be cut off
    if not table or any(map(_GEOMETRY.fullmatch, table.headings)):
        return None
    return table if label_column_of(table) is not None or len(class_columns_of(table)) > 1 else None


def _files(source: Source) -> list[Path]:
    """Beside class folders, only a table that is named as labels outranks them."""
    found = [
        file
        for file in csv_columns.files(source, _labels_images)
        if source.is_file or not _is_class_list(file)
    ]
    if found and class_folders.FORMAT.recognises(source):
        return [file for file in found if _NAMED_AS_LABELS.search(file.stem)]
    return found


def _is_class_list(file: Path) -> bool:
    """`classes.csv` with the header `id,label` names ids. Roboflow's `_classes.csv` labels images."""
    table = parse(read_text(file)) if file.stem.lower().lstrip("_").startswith(("class", "categor")) else None
    return table is not None and table.headings[table.column(FILE) or 0] == "id"


def _read_file(file: Path, request: Request) -> Dataset:
    table, notes = parse(read_text(file)), Tally()
    if table and (geometry := [name for name in table.headings if _GEOMETRY.fullmatch(name)]):
        raise ConceptLensError(
            f"{file} has a column {geometry[0]!r}, so it labels objects and not whole images. For boxes, "
            "name the columns file, label, xmin, ymin, xmax and ymax. Convert masks and polygons to COCO."
        )
    if table and not table.rows:
        raise NoLabels(file)
    label_column = label_column_of(table) if table else None
    class_columns = class_columns_of(table) if table and label_column is None else []
    if not table or (label_column is None and len(class_columns) < 2):
        raise ConceptLensError(
            f"{file} has no columns of files and their labels. Start it with the header file,label, or for "
            "boxes with file,label,xmin,ymin,xmax,ymax."
        )
    labels: dict[tuple[str, str], list[str]] = defaultdict(list)
    file_column, split_column = table.column(FILE) or 0, table.column(SPLIT)
    for line, row in table.rows:
        if not row[file_column] or any(row[len(table.header) :]):
            Unusable("row without a file, or with more cells than the header").count(
                notes, f"{file.name}, line {line}"
            )
            continue
        if label_column is None:
            found = [table.header[place] for place in class_columns if is_set(row[place])]
        else:
            found = [label_text(row[label_column])] if row[label_column] else []
        labels[image_name(row[file_column]), "" if split_column is None else row[split_column]] += map(
            clean_name, found
        )
    concepts, categories = class_lists.name_labels(
        sorted({each for found in labels.values() for each in found}), request, numbers_are_ids=True
    )

    def draw(canvas: Canvas, found: list[str]) -> None:
        canvas.add_class(*(concepts[label] for label in found))

    # The images may also be sorted into folders by class.
    images = [
        Listed(
            name,
            found,
            split=split or None,
            place=f"{found[0]}/{name}" if found and "/" not in name else None,
        )
        for (name, split), found in labels.items()
    ]
    return replace(
        read_listed("csv", file, images, draw, request, notes), categories=categories, kind="classes"
    )


FORMAT = listed_format("csv", _files, _read_file, csv_columns.TABLE_SUFFIXES, ("images", "class_names"))
