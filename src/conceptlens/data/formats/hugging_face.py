"""Hugging Face image folders: a `metadata.jsonl` beside the images, with one JSON object a line.

A line has a `file_name`, and either a `label` or `objects` with lists of boxes and their categories. Those
without a metadata file are class folders, and those with a `metadata.csv` are read as CSV.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from conceptlens.data import class_lists, shapes
from conceptlens.data.canvas import Canvas
from conceptlens.data.class_lists import ClassList
from conceptlens.data.dataset import Dataset, Request, Tally, Unusable
from conceptlens.data.folders import portable
from conceptlens.data.formats.base import Format, Source
from conceptlens.data.formats.listed import Listed, read_files, read_listed
from conceptlens.data.images import image_sizes
from conceptlens.data.text import clean_name, is_set, read_text, shown
from conceptlens.errors import ConceptLensError

Record = dict[str, Any]

_LABELS = ("categories", "category", "category_id", "labels", "label", "class")
_PROBES = 64


def _files(source: Source) -> list[Path]:
    return [file for file in source.files({".jsonl"}) if source.is_file or file.stem.lower() == "metadata"]


def _label(record: Record) -> Any:
    return next((record[key] for key in _LABELS if key in record), None)


def _objects(record: Record) -> list[Record]:
    """`objects` is a list for each field, or else a record for each object."""
    objects = record.get("objects") or []
    if isinstance(objects, dict):
        columns = {key: each for key, each in objects.items() if key in ("bbox", "iscrowd", *_LABELS)}
        if (
            all(isinstance(each, list) for each in columns.values())
            and len(set(map(len, columns.values()))) == 1
        ):
            return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    elif isinstance(objects, list) and all(isinstance(each, dict) for each in objects):
        return objects
    raise Unusable("'objects' does not hold a box and a category for each object")


def _lines(file: Path, notes: Tally) -> list[Listed[Record]]:
    images = []
    for line, text in enumerate(read_text(file).replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        record = None
        with suppress(ValueError, RecursionError):
            record = json.loads(text)
        if isinstance(record, dict) and isinstance(name := record.get("file_name"), str):
            images.append(Listed(portable(name), record, size=(record.get("height"), record.get("width"))))
        elif text.strip():
            Unusable("line that is no JSON object with a 'file_name'").count(
                notes, f"{file.name}, line {line}"
            )
    if not images:
        raise ConceptLensError(
            f"{file} is no image folder's metadata, whose lines are JSON objects with a 'file_name'."
        )
    return images


def _box(value: Any) -> list[float]:
    numbers = shapes.points(value).ravel().tolist()
    if len(numbers) != 4:
        raise Unusable("box that is not four numbers", shown(value))
    return numbers


def _has_corners(images: Sequence[Listed[Record]], folder: Path) -> bool:
    """Whether the boxes are two corners, as some are. The documented form is a corner and a size.

    They are if each can be, and a tenth would otherwise leave their image.
    """
    leaving = []
    for image in images[:: len(images) // _PROBES + 1]:
        with suppress(Unusable):
            boxes = [_box(each.get("bbox")) for each in _objects(image.labels)]
            if any(third <= x or fourth <= y for x, y, third, fourth in boxes):
                return False
            height, width = image_sizes(folder / image.name)[0]
            leaving += [x + third > width + 2 or y + fourth > height + 2 for x, y, third, fourth in boxes]
    return 10 * sum(leaving) > len(leaving)


def _class_labels(record: Record) -> list[Any]:
    label = _label(record)
    return label if isinstance(label, list) else [] if label is None else [label]


def _written_out(images: Sequence[Listed[Record]]) -> list[str]:
    """The labels that are names, and not ids."""
    names: set[str] = set()
    for image in images:
        with suppress(Unusable):  # the scan will name it
            labels = [*map(_label, _objects(image.labels)), *_class_labels(image.labels)]
            names.update(clean_name(each) for each in labels if isinstance(each, str) and each.strip())
    return sorted(names)


def _draw_objects(concept: Callable[[Any], str], corners: bool, canvas: Canvas, record: Record) -> None:
    for id, each in enumerate(_objects(record)):
        with canvas.annotation(id):
            x, y, third, fourth = _box(each.get("bbox"))
            if max(x, y, third, fourth) <= 1:
                raise Unusable("box that is not in pixels", shown(each.get("bbox")))
            box = (x, y, third, fourth) if corners else (x, y, x + third, y + fourth)
            canvas.add_box(concept(_label(each)), id, box, is_set(each.get("iscrowd")))


def _read_file(classes: ClassList, file: Path, request: Request) -> Dataset:
    notes = Tally()
    images = _lines(file, notes)
    named, categories = class_lists.name_labels(_written_out(images), request)

    def concept(label: Any) -> str:
        return (
            named.get(clean_name(label), clean_name(label))
            if isinstance(label, str | None)
            else classes.name(label)
        )

    def draw_class(canvas: Canvas, record: Record) -> None:
        canvas.add_class(*map(concept, _class_labels(record)))

    if not any("objects" in image.labels for image in images):
        dataset = read_listed("huggingface", file, images, draw_class, request, notes)
        return replace(dataset, categories=categories, kind="classes")
    if corners := _has_corners(images, request.images or file.parent):
        notes.add("file whose boxes fit their images only as two corners, and are read so", file.name)
    dataset = read_listed(
        "huggingface", file, images, partial(_draw_objects, concept, corners), request, notes
    )
    return replace(dataset, categories=categories)


def _read(source: Source, request: Request) -> Dataset:
    classes = class_lists.find(source.folder, request)
    dataset = read_files(source, request, _files, partial(_read_file, classes))
    return replace(dataset, categories=dataset.categories or classes.categories)


FORMAT = Format("huggingface", lambda source: bool(_files(source)), _read, takes=("images", "class_names"))
