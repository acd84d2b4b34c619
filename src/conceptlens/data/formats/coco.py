"""COCO instances: polygons, run lengths and boxes in one JSON file (cocodataset.org/#format-data)."""

from array import array
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from conceptlens.data import shapes, splits
from conceptlens.data.canvas import Canvas, scanner
from conceptlens.data.dataset import Box, Dataset, Region, Request, Tally, Unusable
from conceptlens.data.folders import portable
from conceptlens.data.locate import Locator
from conceptlens.data.text import (
    MAX_COLLECTION_BYTES,
    clean_name,
    identifier,
    number,
    read_json,
    recorded_size,
    shown,
)
from conceptlens.errors import ConceptLensError

Record = dict[str, Any]


class NoLabels(ConceptLensError):
    """A label file with nothing in it."""


def _pack(record: Record) -> Record:
    """Keeps polygons as arrays, in a quarter of the memory. Odd ones stay as they are until drawn."""
    polygons = record.get("segmentation")
    if type(polygons) is list:
        with suppress(TypeError, OverflowError):
            record["segmentation"] = [array("d", each) if type(each) is list else each for each in polygons]
    return record


def load(file: Path) -> Any:
    return read_json(file, MAX_COLLECTION_BYTES, _pack)


@dataclass(slots=True)
class Entry:
    """A listed image and its annotations."""

    id: int | str
    record: Record
    annotations: list[Record]


class Index:
    """What the instance and panoptic formats share: images, categories, and annotations by image."""

    def __init__(self, file: Path, document: Any, request: Request, exclude: Collection[Path] = ()) -> None:
        self.file, self.notes = file, Tally()
        self.categories: dict[int | str, str] = {}
        self.supercategories: dict[str, str] = {}
        try:
            self._read_categories(self._records(document, "categories"))
            by_id = self._read_images(self._records(document, "images"))
        except Unusable as fault:
            raise ConceptLensError(f"{file} is not valid COCO. {fault}") from None
        self._assign(self._records(document, "annotations"), by_id)
        self.locate = Locator([name for name, _ in self.entries], file, request.images, exclude)
        for folder in self.locate.unusual:
            self.notes.add("folder in which the images were found by their names", str(folder))

    def _records(self, document: Any, key: str) -> list[Record]:
        records = document.get(key) if isinstance(document, dict) else None
        if not isinstance(records, list) or set(map(type, records)) - {dict}:
            raise ConceptLensError(
                f"{self.file} has no list of objects named {key!r}. "
                "A COCO label file holds 'images', 'annotations' and 'categories'."
            )
        if not records:
            raise NoLabels(f"{self.file} lists no {key}. Give a file with labels in it.")
        return records

    def _read_categories(self, records: list[Record]) -> None:
        for record in records:
            id = identifier(record.get("id"))
            try:
                name = clean_name(record.get("name"))
            except Unusable as fault:
                fault.count(self.notes, f"category {id}")
                continue
            if self.categories.setdefault(id, name) != name:
                raise Unusable("two categories have one id", f"{self.categories[id]!r} and {name!r}")
            parent = record.get("supercategory")
            if isinstance(parent, str) and parent.strip().lower() not in ("", "none"):
                self.supercategories.setdefault(name, clean_name(parent))

    def _read_images(self, records: list[Record]) -> dict[int | str, Entry]:
        names: dict[int | str, str] = {}
        for record in records:
            id, name = identifier(record.get("id")), _file_name(record)
            if names.setdefault(id, name) != name:
                raise Unusable("two images have one id", f"{names[id]!r} and {name!r}")
        by_name: dict[str, Entry] = {}
        for record in records:
            id = identifier(record["id"])
            entry = by_name.setdefault(names[id], Entry(id, record, []))
            if entry.id != id:
                self.notes.add("image listed under several ids, whose labels are joined", names[id])
                entry.id = min(entry.id, id, key=str)
        self.entries = sorted(by_name.items())
        return {id: by_name[name] for id, name in names.items()}

    def _assign(self, annotations: list[Record], by_id: dict[int | str, Entry]) -> None:
        for annotation in annotations:
            id = annotation.get("image_id")
            try:
                by_id[id if type(id) is int and id in by_id else identifier(id)].annotations.append(
                    annotation
                )
            except (KeyError, Unusable):
                Unusable("annotation of an image that is not listed", f"image_id {shown(id)}").count(
                    self.notes, f"#{shown(annotation.get('id'))}"
                )

    def canvas(self, name: str, entry: Entry, tally: Tally, size: tuple[int, int] | None = None) -> Canvas:
        recorded = recorded_size(entry.record.get("height"), entry.record.get("width"))
        return Canvas(name, self.locate(name), tally, recorded or size, entry.id, splits.of_file(self.file))

    def concept(self, category_id: Any) -> str:
        id = identifier(category_id)
        if id not in self.categories:
            raise Unusable("annotation of a category that is not listed", f"category_id {shown(id)}")
        return self.categories[id]

    def dataset(self, format: str, draw: Callable[[str, Entry, Tally], Canvas]) -> Dataset:
        scan = scanner(self.entries, draw, self.notes)
        return Dataset(format, scan, len(self.entries), self.file, self.categories, self.supercategories)


def _file_name(record: Record) -> str:
    name, url = record.get("file_name"), record.get("coco_url")
    if isinstance(name, str) and name.strip():
        return portable(name)
    if isinstance(url, str) and url:  # LVIS names its images by address only
        return "/".join(url.split("/")[-2:])
    raise Unusable("an image has no 'file_name'", f"id {shown(record.get('id'))}")


def is_crowd(annotation: Record) -> bool:
    return annotation.get("iscrowd") in (1, "1", "true", "True")


def stated_box(annotation: Record) -> Box | None:
    box = annotation.get("bbox")
    if not isinstance(box, list | tuple) or len(box) != 4:
        return None
    try:
        x, y, width, height = map(number, box)
    except Unusable:
        return None
    return x, y, x + width, y + height


def _draw_annotation(canvas: Canvas, concept: str, id: int | str, annotation: Record) -> None:
    segmentation, crowd, box = annotation.get("segmentation"), is_crowd(annotation), stated_box(annotation)
    if isinstance(segmentation, list) and len(segmentation) == 1 and isinstance(segmentation[0], dict):
        segmentation = segmentation[0]
    if isinstance(segmentation, dict) and segmentation:
        canvas.add(Region(concept, id, shapes.from_rle(segmentation, canvas.size), crowd, box=box))
    elif segmentation and not isinstance(segmentation, list):
        raise Unusable("segmentation is neither polygons nor run lengths", shown(segmentation))
    elif segmentation and any(segmentation):
        flat = isinstance(segmentation[0], int | float | str)
        if mask := canvas.polygons(id, [segmentation] if flat else segmentation):
            canvas.add(Region(concept, id, mask, crowd, box=box))
    elif box:
        canvas.add_box(concept, id, box, crowd)
    else:
        detail = f"bbox {shown(annotation.get('bbox'))}"
        raise Unusable("annotation has neither a segmentation nor a box of four numbers", detail)


def draw_annotations(canvas: Canvas, annotations: Iterable[Record], name: Callable[[Any], str]) -> None:
    """`name` gives the concept of a category id."""
    for place, annotation in enumerate(annotations):
        given = annotation.get("id", place)
        with canvas.annotation(given):
            id = place if given is None else identifier(given)
            _draw_annotation(canvas, name(annotation.get("category_id")), id, annotation)


def read(file: Path, document: Any, request: Request) -> Dataset:
    index = Index(file, document, request)

    def draw(name: str, entry: Entry, tally: Tally) -> Canvas:
        canvas = index.canvas(name, entry, tally)
        draw_annotations(canvas, entry.annotations, index.concept)
        return canvas

    return index.dataset("coco", draw)
