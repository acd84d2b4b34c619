"""Label Studio's JSON and JSON-MIN exports: a list of tasks, each an image with its annotations.

Coordinates are percentages of the image's width and height. Images are looked for on disk, never downloaded.
"""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import numpy as np

from conceptlens.data import masks, shapes
from conceptlens.data.canvas import Canvas
from conceptlens.data.dataset import Dataset, Region, Request, Tally, Unusable
from conceptlens.data.folders import portable
from conceptlens.data.formats.base import Source
from conceptlens.data.formats.label_studio_brush import brush_mask
from conceptlens.data.formats.listed import Listed, NoLabels, listed_format, read_listed
from conceptlens.data.images import SUFFIXES
from conceptlens.data.locate import NoImages
from conceptlens.data.text import MAX_COLLECTION_BYTES, clean_name, number, peek, read_json, shown
from conceptlens.errors import ConceptLensError

Record = dict[str, Any]

_GEOMETRY = {"x", "points", "rle"}
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # what Label Studio puts before an uploaded file's name


def _files(source: Source) -> list[Path]:
    texts = ((file, peek(file)) for file in source.files({".json"})[:16])
    keys = (b'"from_name"', b'"annotator"', b'"original_width"')
    return [file for file, text in texts if text.startswith(b"[") and any(key in text for key in keys)]


def _records(value: Any) -> list[Record]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _image_path(task: Record) -> str:
    """The path in an address such as `/data/upload/1/a.png`, `/data/local-files/?d=a.png` or `s3://b/a.png`."""
    data = task["data"] if isinstance(task.get("data"), dict) else task
    for value in (data.get("image"), *data.values()):
        if isinstance(value, str):
            path = portable(unquote(value.rpartition("?d=")[2].partition("?")[0]))
            if PurePosixPath(path).suffix.lower() in SUFFIXES:
                return path.rpartition("://")[2].lstrip("/")
    raise Unusable("task without an image file")


def _values(task: Record, name: str, notes: Tally) -> list[Record]:
    """What was drawn or chosen, each with its `id` and `original_width` and `original_height`."""
    if not isinstance(task.get("data"), dict):  # JSON-MIN
        chosen = [{"choices": [task["choice"]]}] if isinstance(task.get("choice"), str) else []
        return [each for value in task.values() for each in _records(value)] + chosen
    done = [
        each
        for each in _records(task.get("annotations") or task.get("completions"))
        if not each.get("was_cancelled")
    ]
    if not done:
        raise Unusable("task that has not been labelled")
    if len(done) > 1:
        notes.add("image with several annotations, of which the ground truth or else the last is read", name)
    best = max(
        reversed(done), key=lambda each: (each.get("ground_truth") is True, str(each.get("updated_at", "")))
    )
    return [
        each | each["value"] for each in _records(best.get("result")) if isinstance(each.get("value"), dict)
    ]


def _labels(value: Record) -> list[Any]:
    """The list under a key such as `rectanglelabels` or `labels`."""
    return next(
        (each for key, each in value.items() if key.endswith("labels") and isinstance(each, list)), []
    )


def _draw_value(canvas: Canvas, id: int, concept: str, value: Record) -> None:
    height, width = canvas.size
    scale, degrees = np.array([width, height]) / 100, number(value.get("rotation") or 0)
    if "rle" in value:
        canvas.add(Region(concept, id, masks.encode(brush_mask(value["rle"], canvas.size))))
        return
    if "points" in value:
        outline = shapes.points(value["points"]) * scale
    elif "radiusX" in value:
        centre, radii = shapes.points([value.get(key) for key in ("x", "y", "radiusX", "radiusY")]) * scale
        outline = shapes.rotated(shapes.ellipse(*centre, *radii), degrees)
    elif "height" in value:
        corner, extent = shapes.points([value.get(key) for key in ("x", "y", "width", "height")]) * scale
        x0, y0, x1, y1 = np.append(corner, corner + extent).tolist()
        if degrees % 360 == 0:
            canvas.add_box(concept, id, (x0, y0, x1, y1))
            return
        outline = shapes.rotated(shapes.corners((x0, y0, x1, y1)), degrees, about=corner)
    else:
        raise Unusable("annotation that covers no area", shown(value.get("type")))
    if mask := canvas.polygons(id, [outline]):
        canvas.add(Region(concept, id, mask))


def _draw_values(canvas: Canvas, values: list[Record]) -> None:
    """An id is the result's place. Results that share Label Studio's own id describe one region."""
    regions: dict[str, tuple[int, Record]] = {}
    for place, value in enumerate(values):
        key = shown(value["id"]) if "id" in value else f"place {place}"
        first, known = regions.get(key, (place, {}))
        regions[key] = first, value | known
    for id, value in regions.values():
        with canvas.annotation(id):
            for label in _labels(value) or [value.get("from_name")]:
                _draw_value(canvas, id, clean_name(label), value)


def _draw_choices(canvas: Canvas, values: list[Record]) -> None:
    lists = [value["choices"] for value in values if isinstance(value.get("choices"), list)]
    canvas.add_class(*(clean_name(choice) for choices in lists for choice in choices))


def _read_file(file: Path, request: Request) -> Dataset:
    tasks, notes = read_json(file, MAX_COLLECTION_BYTES), Tally()
    if not isinstance(tasks, list):
        raise ConceptLensError(f"{file} is not Label Studio's JSON export, which is a list of tasks.")
    found = []
    for place, task in enumerate(_records(tasks)):
        path = f"task {place + 1}"
        try:
            path = _image_path(task)
            found.append((path, _values(task, path, notes)))
        except Unusable as fault:
            fault.count(notes, path)
    if not found:
        raise NoLabels(file, "labelled images")
    names = Counter(PurePosixPath(path).name for path, _ in found)
    images = []
    for path, values in found:
        sized = next((value for value in values if "original_width" in value), {})
        name = PurePosixPath(path).name
        size = sized.get("original_height"), sized.get("original_width")
        images.append(Listed(name if names[name] == 1 else path, values, size=size, place=path))
    drawn = any(value.keys() & _GEOMETRY for _, values in found for value in values)
    draw = _draw_values if drawn else _draw_choices
    try:
        dataset = read_listed("label-studio", file, images, draw, request, notes)
    except NoImages:  # the user has the files as they were before the upload
        images = [replace(each, name=_UPLOAD_PREFIX.sub("", each.name), place=None) for each in images]
        dataset = read_listed("label-studio", file, images, draw, request, notes)
    return replace(dataset, kind="objects" if drawn else "classes")


FORMAT = listed_format("label-studio", _files, _read_file)
