"""YOLO, as Ultralytics reads it: a text file per image, with a class and a box or a polygon a line.

Coordinates are shares of the image's width and height, and a box is its centre and size.
"""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from conceptlens.data import class_lists, shapes, splits
from conceptlens.data.canvas import Canvas, scanner
from conceptlens.data.class_lists import ClassList
from conceptlens.data.dataset import Dataset, Region, Request, Tally, Unusable
from conceptlens.data.folders import (
    Finder,
    Stems,
    endings,
    is_file,
    is_folder,
    portable,
    relative_name,
    walk,
)
from conceptlens.data.images import SUFFIXES
from conceptlens.data.text import MAX_ROWS_BYTES, number, read_bytes, read_text, read_yaml, shown
from conceptlens.errors import ConceptLensError

_SPLITS = ("train", "val", "valid", "validation", "test", "minival")
_ROW = re.compile(rb"\d[\d.e+]*([ \t]+[-+.,\deE]+){4}")
_TOLERANCE = 0.01  # Ultralytics' own, for coordinates outside 0 to 1


def _looks_like_labels(file: Path) -> bool:
    try:
        return _ROW.search(read_bytes(file, MAX_ROWS_BYTES)[:200].replace(b"\0", b"")) is not None
    except Unusable:
        return False


def recognises(folder: Path) -> bool:
    return any(map(_looks_like_labels, islice(walk(folder, {".txt"}, depth=4), 1000)))


def _label_place(path: Path) -> Path:
    """The path with its last `images` replaced by `labels`."""
    return Path("/labels/".join(f"{path.as_posix()}/".rsplit("/images/", 1)))


def _locate(entry: str, roots: list[Path]) -> Path | None:
    """A path from a data.yaml or an image list, which may have been written on another machine."""
    name = portable(entry)
    tails = [
        tail for tail in endings(name) if "/" in tail or not splits.split_of("/".join(name.split("/")[-2:-1]))
    ]
    places = (root / each for each in (name, name.removeprefix("../"), *tails) for root in roots)
    return next((Path(os.path.normpath(each)) for each in places if is_folder(each) or is_file(each)), None)


def _roots(file: Path, settings: dict[str, Any]) -> list[Path]:
    given = portable(settings["path"]) if isinstance(settings.get("path"), str) else ""
    homes = [file.parent, file.parent.parent, file.parent / "datasets", file.parent.parent / "datasets"]
    named = [home / name for name in (given, given.rstrip("/").rpartition("/")[2]) for home in homes]
    moved = named if given.strip("./") else named[:1]
    return [each for each in dict.fromkeys([*moved, file.parent]) if is_folder(each)]


def _sources(file: Path, settings: dict[str, Any], notes: Tally) -> dict[str, list[Path]]:
    """For each split, its folders of images and its lists of them."""
    roots = _roots(file, settings)
    sources: dict[str, list[Path]] = {}
    for split in _SPLITS:
        value = settings.get(split) or []
        entries = [
            each for each in (value if isinstance(value, list) else [value]) if each not in ("null", "~")
        ]
        for entry in entries:
            if isinstance(entry, str) and (source := _locate(entry, roots)):
                sources.setdefault(split, []).append(source)
            else:
                Unusable("split not found", shown(entry)).count(notes, split)
    return sources


def _images(source: Path, home: Path) -> Iterator[Path]:
    if is_folder(source):
        yield from walk(source, SUFFIXES)
    elif source.suffix.lower() in SUFFIXES:
        yield source
    else:
        for line in filter(str.strip, read_text(source).splitlines()):
            yield _locate(line, [source.parent, home]) or source.parent / portable(line)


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
    values = np.array([number(word) for word in row[1:]])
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


def _settings_file(folder: Path) -> Path | None:
    files = [file for file in walk(folder, {".yaml", ".yml"}, depth=2) if class_lists.is_list(file)]
    files = [file for file in files if file.parent == folder] or files
    usual = [file for file in files if file.stem.lower() in ("data", "dataset")]
    if len(usual or files) > 1:
        raise ConceptLensError(f"{folder} holds several YAML files. Give one: {', '.join(map(str, files))}.")
    return next(iter(usual or files), None)


class _Labels:
    """Pairs images with their text files: in `labels` in place of `images`, or beside them, or by name."""

    def __init__(self, home: Path, by_name: bool) -> None:
        self._find = Finder()
        self._named = Stems((file.stem, file) for file in walk(home, {".txt"})) if by_name else Stems([])

    def __call__(self, image: Path) -> Path | None:
        name = f"{image.stem}.txt"
        if near := self._find(_label_place(image.parent), name) or self._find(image.parent, name):
            return near
        return self._named.get(image.stem, within=image.parent.name)


def _count_orphans(folders: list[Path], images: list[Path], notes: Tally) -> None:
    stems = Stems((image.stem, image) for image in images).files
    for folder in folders:
        labels = Stems((file.stem, file) for file in walk(_label_place(folder), {".txt"}))
        for stem in sorted(labels.files.keys() - stems.keys()):
            if _looks_like_labels(labels.files[stem][0]):
                Unusable("image not found").count(notes, f"{stem}.txt")


def read(path: Path, request: Request) -> Dataset:
    """`path` is a data.yaml, or a folder with one or with a class list."""
    home = path.parent if is_file(path) or path.name == "labels" else path
    file = path if path.suffix.lower() in (".yaml", ".yml") and is_file(path) else _settings_file(home)
    settings, notes = read_yaml(file) if file else {}, Tally()
    if not isinstance(settings, dict):
        raise ConceptLensError(f"{file} is not a YOLO data.yaml, which holds 'names', 'train' and 'val'.")
    classes = _classes(file, settings, request) if file else class_lists.find(home, request)
    if not classes.names:
        notes.add(class_lists.UNNAMED, path.name)

    sources = _sources(file, settings, notes) if file and not request.images else {}
    if sources:
        everywhere = [source for each in sources.values() for source in each]
        chosen = [source for each in splits.choose(sources, request.split).values() for source in each]
    else:
        chosen = everywhere = [request.images or (home / "images" if is_folder(home / "images") else home)]
    listed = {source: list(_images(source, home)) for source in dict.fromkeys(everywhere)}
    images = [image for source in chosen for image in listed[source]]
    if not images:
        lines = "".join(f"\n  {line}" for line in notes.lines())
        raise ConceptLensError(f"No images were found for {path}. Give their folder with --images.{lines}")
    _count_orphans([source for source in chosen if is_folder(source)], images, notes)
    folders = {source if is_folder(source) else each.parent for source in listed for each in listed[source]}
    base = Path(os.path.commonpath(folders))
    named = {relative_name(image, base): image for image in images}
    items = splits.in_folders(named, None if sources else request.split)
    labels = _Labels(path if is_folder(path) else home, by_name=request.images is not None)

    def draw(name: str, image: Path, tally: Tally) -> Canvas:
        canvas = Canvas(name, image, tally, id=int(image.stem) if image.stem.isdecimal() else image.stem)
        if label := labels(image):
            _draw_file(canvas, label, classes, keypoints=bool(settings.get("kpt_shape")))
        return canvas

    return Dataset("yolo", scanner(items, draw, notes), len(items), path, classes.categories)
