"""A folder with a text file for each image that has detections, as Ultralytics saves them."""

from pathlib import Path

import numpy as np
import pandas as pd

from conceptlens.data import class_lists
from conceptlens.data.class_lists import ClassList
from conceptlens.data.dataset import Unusable
from conceptlens.data.folders import relative_name, walk
from conceptlens.data.text import MAX_ROWS_BYTES, identifier, number, read_text, shown, whole
from conceptlens.failures.evaluation import BOX
from conceptlens.failures.predicted import PredictedBoxes
from conceptlens.failures.readers import image_names
from conceptlens.failures.readers.boxes import checked_boxes
from conceptlens.failures.truth import Truth

FORM = (
    "A line of a YOLO file holds the class, the box's centre and size as shares of the image, and the score. "
    "Ultralytics writes that with save_txt=True and save_conf=True."
)
SUFFIXES = {".txt"}
MAX_SHARE = 2  # a box may reach past the image's edge, but a larger number is in pixels


def read(truth: Truth, folder: Path, classes: ClassList | None) -> PredictedBoxes:
    files = {relative_name(file, folder)[: -len(".txt")]: file for file in walk(folder, SUFFIXES)}
    images = image_names.match_names(truth, files, folder)
    lists = [file for name, file in files.items() if name not in images and class_lists.is_list(file)]
    image_names.check_some_image(truth, images, next(iter(files.values())).name, folder)
    rows = [(image, *row) for name, image in images.items() for row in _rows(files[name])]
    if not rows:
        raise Unusable("its files are all empty")
    table = pd.DataFrame(rows, columns=["image", "output", "score", *BOX])
    sizes = truth.images.set_index("image").loc[table["image"], ["width", "height"]].to_numpy()
    table[BOX] = table[BOX].to_numpy() * np.tile(sizes, 2)
    covered, coverage = image_names.splits_of(truth, list(images.values()))
    notes = [*image_names.outside_note(len(files) - len(images) - len(lists), "file"), *coverage]
    classes = classes or (class_lists.read(lists[0]) if lists else None)
    return checked_boxes(truth, table, covered, folder, classes, notes, from_zero=True)


def _rows(file: Path) -> list[tuple[int | str | float, ...]]:
    rows = []
    for line, text in enumerate(read_text(file, MAX_ROWS_BYTES).splitlines(), 1):
        if words := text.split():
            try:
                rows.append(_row(words))
            except Unusable as fault:
                raise Unusable(f"{file.name}, line {line}: {fault.reason}", fault.detail) from None
    return rows


def _row(words: list[str]) -> tuple[int | str | float, ...]:
    """The class, the score and the corners. A polygon counts as the box around it."""
    values = [number(word) for word in words[1:]]
    if len(values) < 5 or len(values) % 2 == 0:
        raise Unusable(
            "there is no score" if len(values) == 4 else "expected a box or a polygon, and a score",
            shown(" ".join(words)),
        )
    *shape, score = values
    if max(map(abs, shape)) > MAX_SHARE:
        raise Unusable("the coordinates are not shares between 0 and 1", shown(" ".join(words)))
    output = identifier(whole(words[0]))
    if len(shape) == 4:
        x, y, width, height = shape
        return output, score, x - width / 2, y - height / 2, x + width / 2, y + height / 2
    return output, score, min(shape[::2]), min(shape[1::2]), max(shape[::2]), max(shape[1::2])
