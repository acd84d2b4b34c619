"""A CSV file with a row for each image: its file and its class."""

from pathlib import Path

from conceptlens.data import class_lists, splits
from conceptlens.data.canvas import Canvas, scanner
from conceptlens.data.dataset import Dataset, Request, Tally, Unusable
from conceptlens.data.folders import portable
from conceptlens.data.locate import Locator
from conceptlens.data.tables import first_column, read_table
from conceptlens.data.text import clean_name
from conceptlens.errors import ConceptLensError

_FILE = ("filename", "file", "filepath", "path", "image", "imagepath", "imagename", "img", "imageid", "id")
_LABEL = ("label", "class", "classname", "category", "labels", "target")


def read(file: Path, request: Request) -> Dataset:
    table = read_table(file, lambda row: None not in (first_column(row, _FILE), first_column(row, _LABEL)))
    if not table or not table.rows:
        raise ConceptLensError(f"{file} holds no labels. Start it with the header file,label.")
    files, labels = first_column(table.headings, _FILE) or 0, first_column(table.headings, _LABEL) or 0
    by_image: dict[str, set[str]] = {}
    for _, row in table.rows:
        found = by_image.setdefault(portable(row[files]), set())
        if row[labels]:
            found.add(clean_name(row[labels]))
    concepts, categories = class_lists.name_labels(sorted(set().union(*by_image.values())), request)
    locate = Locator(sorted(by_image), file, request.images)

    def draw(name: str, found: set[str], tally: Tally) -> Canvas:
        if len(found) != 1:
            raise Unusable("image with several classes" if found else "image without a class")
        canvas = Canvas(name, locate(name), tally, id=name, split=splits.of_file(file))
        canvas.add_class(concepts[min(found)])
        return canvas

    items = splits.in_folders(by_image, request.split)
    return Dataset("csv", scanner(items, draw), len(items), file, categories, kind="classes")
