"""COCO instances: polygons, run lengths and boxes in one JSON file (cocodataset.org/#format-data)."""

import re
from array import array
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from conceptlens.data import class_lists, shapes, splits
from conceptlens.data.canvas import Canvas
from conceptlens.data.dataset import Box, Dataset, Region, Request, Tally, Unusable
from conceptlens.data.folders import portable
from conceptlens.data.formats.base import Source
from conceptlens.data.formats.listed import Listed, NoLabels, listed_format, read_listed
from conceptlens.data.text import (
    MAX_COLLECTION_BYTES,
    PEEK_BYTES,
    clean_name,
    identifier,
    is_set,
    number,
    peek,
    read_json,
    shown,
)
from conceptlens.errors import ConceptLensError

Record = dict[str, Any]


_OTHER_TASKS = re.compile(r"captions_|person_keypoints_|image_info_")
_SPLIT_IN_URL = re.compile(r"/((?:train|val|test)\d{4})/")
_KEYS = (b'"images"', b'"annotations"', b'"categories"')


def _may_be_labels(file: Path) -> bool:
    """Whether COCO's keys are near the ends of the file. Parsing each candidate would take long."""
    text = peek(file)
    found = sum(key in text for key in _KEYS)
    other = text.startswith(b"[") or (b'"items"' in text and b'"images"' not in text)  # as other tools write
    return not other and found >= (2 if class_lists.is_list(file) or len(text) < PEEK_BYTES else 1)


def candidates(source: Source) -> list[Path]:
    """The files of instance and of panoptic labels. COCO's own folder has captions and key points as well."""
    files = source.files({".json"})
    if not source.is_file:
        files = [
            each
            for each in files
            if not (_OTHER_TASKS.match(each.name) and each.parent.name == "annotations")
        ]
    return list(filter(_may_be_labels, files))


def label_files(source: Source) -> list[Path]:
    """Instances come before the panoptic and stuff labels of the same images."""
    files = candidates(source)
    return [file for file in files if not file.name.startswith(("panoptic", "stuff"))] or files


def _pack(record: Record) -> Record:
    """Keeps polygons as arrays, in a quarter of the memory. Odd ones stay as they are until drawn."""
    polygons = record.get("segmentation")
    if type(polygons) is list:
        with suppress(TypeError, OverflowError):
            record["segmentation"] = [array("d", each) if type(each) is list else each for each in polygons]
    return record


class Index:
    """What the instance and panoptic formats share: images, categories, and annotations by image."""

    def __init__(self, file: Path) -> None:
        document = read_json(file, MAX_COLLECTION_BYTES, _pack)
        self.file, self.notes = file, Tally()
        self.categories: dict[int | str, str] = {}
        self.supercategories: dict[str, str] = {}
        try:
            self._read_categories(self._records(document, "categories"))
            by_id = self._read_images(self._records(document, "images"))
        except Unusable as fault:
            raise ConceptLensError(f"{file} is not valid COCO. {fault}") from None
        self._assign(self._records(document, "annotations"), by_id)

    def _records(self, document: Any, key: str) -> list[Record]:
        records = document.get(key) if isinstance(document, dict) else None
        if not isinstance(records, list) or set(map(type, records)) - {dict}:
            raise ConceptLensError(
                f"{self.file} has no list of objects named {key!r}. "
                "A COCO label file holds 'images', 'annotations' and 'categories'."
            )
        if not records:
            raise NoLabels(self.file, key)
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

    def _read_images(self, records: list[Record]) -> dict[int | str, list[Record]]:
        """Lists the images, and gives each id the list that its annotations go into."""
        names: dict[int | str, str] = {}
        for record in records:
            id, name = identifier(record.get("id")), file_name(record)
            if names.setdefault(id, name) != name:
                raise Unusable("two images have one id", f"{names[id]!r} and {name!r}")
        own_split = splits.of_file(self.file)
        by_name: dict[str, Listed[list[Record]]] = {}
        for record in records:
            id = identifier(record["id"])
            if (known := by_name.get(names[id])) is None:
                size = record.get("height"), record.get("width")
                by_name[names[id]] = Listed(
                    names[id], [], id, size, None if own_split else _published_split(record)
                )
            elif known.id != id:
                self.notes.add("image listed under several ids, whose labels are joined", names[id])
                by_name[names[id]] = replace(known, id=min(known.id or 0, id, key=str))
        self.images = list(by_name.values())
        return {id: by_name[name].labels for id, name in names.items()}

    def _assign(self, annotations: list[Record], by_id: dict[int | str, list[Record]]) -> None:
        for annotation in annotations:
            id = annotation.get("image_id")
            try:
                by_id[id if type(id) is int and id in by_id else identifier(id)].append(annotation)
            except (KeyError, Unusable):
                Unusable("annotation of an image that is not listed", f"image_id {shown(id)}").count(
                    self.notes, f"#{shown(annotation.get('id'))}"
                )

    def concept(self, category_id: Any) -> str:
        id = identifier(category_id)
        if id not in self.categories:
            raise Unusable("annotation of a category that is not listed", f"category_id {shown(id)}")
        return self.categories[id]

    def dataset(
        self,
        format: str,
        draw: Callable[[Canvas, list[Record]], None],
        request: Request,
        exclude: Collection[Path] = (),
    ) -> Dataset:
        dataset = read_listed(format, self.file, self.images, draw, request, self.notes, exclude)
        return replace(dataset, categories=self.categories, supercategories=self.supercategories)


def _published_split(record: Record) -> str | None:
    """The split that an image has in COCO itself, which its address shows."""
    url = record.get("coco_url")
    found = _SPLIT_IN_URL.search(url) if isinstance(url, str) else None
    return found[1] if found else None


def file_name(record: Record) -> str:
    name, url = record.get("file_name"), record.get("coco_url")
    if isinstance(name, str) and name.strip():
        return portable(name)
    if isinstance(url, str) and url:  # LVIS names its images by address only
        return "/".join(url.split("/")[-2:])
    raise Unusable("an image has no 'file_name'", f"id {shown(record.get('id'))}")


def is_crowd(annotation: Record) -> bool:
    return is_set(annotation.get("iscrowd"))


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
    attributes = annotation["attributes"] if isinstance(annotation.get("attributes"), dict) else {}  # CVAT's
    difficult = is_set(attributes.get("difficult", annotation.get("difficult")))
    if isinstance(segmentation, list) and len(segmentation) == 1 and isinstance(segmentation[0], dict):
        segmentation = segmentation[0]
    if isinstance(segmentation, dict) and segmentation:
        canvas.add(
            Region(
                concept, id, shapes.from_rle(segmentation, canvas.size), crowd, box=box, difficult=difficult
            )
        )
    elif segmentation and not isinstance(segmentation, list):
        raise Unusable("segmentation is neither polygons nor run lengths", shown(segmentation))
    elif segmentation and any(segmentation):
        flat = isinstance(segmentation[0], int | float | str)
        if mask := canvas.polygons(id, [segmentation] if flat else segmentation):
            canvas.add(Region(concept, id, mask, crowd, box=box, difficult=difficult))
    elif box:
        canvas.add_rotated_box(concept, id, box, number(attributes.get("rotation") or 0), crowd, difficult)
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


def _read_file(file: Path, request: Request) -> Dataset:
    index = Index(file)
    return index.dataset(
        "coco", lambda canvas, found: draw_annotations(canvas, found, index.concept), request
    )


FORMAT = listed_format("coco", label_files, _read_file, (".json",))
