"""YOLO, as Ultralytics reads it: a text file per image, with a class and a box or a polygon a line.

Coordinates are shares of the image's width and height, and a box is its centre and size.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from conceptlens.data import class_lists, shapes, splits
from conceptlens.data.canvas import SCORED, Canvas, scanner
from conceptlens.data.class_lists import ClassList
from conceptlens.data.dataset import Dataset, Origin, Region, Request, Tally, Unusable
from conceptlens.data.folders import is_file, walk
from conceptlens.data.formats import unread
from conceptlens.data.formats.base import Format, Source
from conceptlens.data.formats.yolo_layout import Labels, has_labels, list_items, read_settings, settings_file
from conceptlens.data.text import MAX_ROWS_BYTES, number, read_text, shown
from conceptlens.errors import ConceptLensError

_TOLERANCE = 0.01  # Ultralytics' own, for coordinates outside 0 to 1


def _classes(file: Path, settings: dict[str, Any], request: Request) -> ClassList:
    if request.class_names is not None or not settings.get("names"):
        return class_lists.find(file.parent, request)
    classes = class_lists.read(file)
    if settings.get("nc") and number(settings["nc"]) != len(classes.names):
        raise ConceptLensError(
            f"{file} has {len(classes.names)} names but nc: {settings['nc']}. Make them agree."
        )
    return classes


def _draw_row(canvas: Canvas, id: int, row: list[str], classes: ClassList) -> None:
    """One more number from 0 to 1 after a box or polygon is a score, as `save_conf` writes it."""
    values = np.array([number(word) for word in row[1:]])
    if len(values) % 2 and len(values) >= 5 and 0 <= values[-1] <= 1:
        values = values[:-1]
    if len(values) != 4 and (len(values) < 6 or len(values) % 2):
        raise Unusable("line is neither a box nor a polygon", f"{len(values)} numbers after the class")
    points = shapes.points(values)
    centre, extent = points if len(values) == 4 else ((points.min(0) + points.max(0)) / 2, np.ptp(points, 0))
    if max(*centre, *extent) > 1 + _TOLERANCE or min(*centre, *extent) < -_TOLERANCE:
        raise Unusable("coordinates are not shares between 0 and 1", shown(" ".join(row)))
    concept, scale = classes.name(row[0]), canvas.size[::-1]
    x0, y0, x1, y1 = np.append((centre - extent / 2) * scale, (centre + extent / 2) * scale).tolist()
    if len(values) == 4:
        canvas.add_box(concept, id, (x0, y0, x1, y1))
    else:
        canvas.add(
            Region(concept, id, shapes.from_polygons([points * scale], canvas.size), box=(x0, y0, x1, y1))
        )


def _draw_file(canvas: Canvas, file: Path, classes: ClassList, keypoints: bool) -> None:
    """A region's id is its line's number. One bad line costs the image, as in Ultralytics."""
    seen = set()
    for line, text in enumerate(read_text(file, MAX_ROWS_BYTES).splitlines(), 1):
        row = text.split()[: 5 if keypoints else None]
        if tuple(row) in seen:
            canvas.skip(line, "repeated line")
        elif row:
            seen.add(tuple(row))
            try:
                _draw_row(canvas, line, row, classes)
            except Unusable as fault:
                raise Unusable(fault.reason, f"{file.name}, line {line}: {fault.detail}") from None
    if any(len(row) % 2 == 0 for row in seen):
        canvas.note(SCORED)


def _labels(source: Source, images: list[Path], request: Request, notes: Tally) -> Labels:
    if request.images:
        return Labels(walk(source.folder, {".txt"}))
    if any(map(usual := Labels(), images)):
        return usual
    folder = Source(source.folder)
    unread.refuse_known(folder)
    # Not deeper, where Ultralytics saves predictions in `runs/`.
    stems = {name for image in images for name in (image.stem, image.name)}
    if not (files := [file for file in folder.files({".txt"}, depth=3) if file.stem in stems]):
        raise ConceptLensError(
            f"No image of {source.path}, such as {images[0]}, has a YOLO text file. Put them in labels/ "
            "beside images/. If the images are sorted into class folders, give the folder that holds those."
        )
    notes.add("folder in which the labels were found by their names", str(files[0].parent))
    return Labels(files)


@dataclass(frozen=True)
class Files:
    """What a data set consists of."""

    home: Path
    settings_file: Path | None  # the data.yaml that lists these images
    settings: dict[str, Any]
    classes: ClassList
    images: list[tuple[str, tuple[Path, str | None]]]  # each one's name, path and split
    labels: Labels


def find_files(source: Source, request: Request, notes: Tally) -> Files:
    """The source is a data.yaml, a folder with one or with a class list, or the folder of one split."""
    path = source.path
    home = path.parent if is_file(path) or path.name == "labels" else path
    own = path if path.suffix.lower() in (".yaml", ".yml") and is_file(path) else settings_file(home)
    file = own or (settings_file(home.parent, depth=1) if splits.split_of(home.name) else None)
    settings = read_settings(file)
    classes = _classes(file, settings, request) if file else class_lists.find(home, request)
    if not classes.names:
        notes.add(class_lists.UNNAMED, path.name)
    items = list_items(home, own, settings, request, notes)
    labels = _labels(source, [image for _, (image, _) in items], request, notes)
    return Files(home, own, settings, classes, items, labels)


def _read(source: Source, request: Request) -> Dataset:
    notes = Tally()
    files = find_files(source, request, notes)

    def draw(name: str, item: tuple[Path, str | None], tally: Tally) -> Canvas:
        image, split = item
        id = int(image.stem) if image.stem.isdecimal() else image.stem
        canvas = Canvas(name, image, tally, id=id, split=split)
        if label := files.labels(image):
            canvas.origin = Origin(label)
            _draw_file(canvas, label, files.classes, keypoints=bool(files.settings.get("kpt_shape")))
        return canvas

    scan = scanner(files.images, draw, notes)
    return Dataset("yolo", scan, len(files.images), source.path, files.classes.categories)


FORMAT = Format(
    "yolo",
    lambda source: not source.is_file and has_labels(source),
    _read,
    (".yaml", ".yml", ".data"),
    ("images", "class_names"),
)
