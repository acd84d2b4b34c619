"""Corrects a COCO file. Records that no edit is about, and keys that we do not know, stay as they are."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from conceptlens.data import masks, shapes
from conceptlens.data.dataset import Box, LabelledImage, Region, Rle, Unusable
from conceptlens.data.formats.coco import Record, file_name, stated_box
from conceptlens.data.images import Size
from conceptlens.data.text import MAX_COLLECTION_BYTES, clean_name, identifier, number, read_json
from conceptlens.data.writing.base import Annotations, Originals, Polygons
from conceptlens.data.writing.edits import Addition, Change, Edits, clipped, plain
from conceptlens.data.writing.files import json_like
from conceptlens.data.writing.listed import listed_writer


def bbox(box: Box) -> list[float]:
    """x, y, width and height."""
    x0, y0, x1, y1 = map(plain, box)
    return [x0, y0, plain(x1 - x0), plain(y1 - y0)]


def flat(polygons: Polygons) -> list[list[float]]:
    return [list(map(plain, polygon.ravel())) for polygon in polygons]


def run_lengths(mask: Rle, compressed: bool) -> Record:
    counts = mask["counts"].decode() if compressed else masks.run_lengths(mask["counts"]).tolist()
    return {"size": list(mask["size"]), "counts": counts}


def _id(value: Any) -> int | str | None:
    with suppress(Unusable):
        return identifier(value)
    return None


def _new_ids(records: list[Record]) -> Iterator[int | str]:
    """Numbers above all that are in use, as text if the file's ids are text."""
    numbers = [id for record in records if isinstance(id := _id(record.get("id")), int)]
    fresh = count(max(numbers, default=0) + 1)
    return map(str, fresh) if all(isinstance(record.get("id"), str) for record in records) else fresh


def _polygons(annotation: Record) -> Polygons | None:
    outlines = annotation.get("segmentation")
    if not isinstance(outlines, list) or not any(outlines) or isinstance(outlines[0], dict):
        return None
    return list(map(shapes.points, outlines if isinstance(outlines[0], list) else [outlines]))


class _Document:
    """A file that the reader has accepted, with its annotations by image."""

    def __init__(self, file: Path) -> None:
        self.content = read_json(file, MAX_COLLECTION_BYTES)
        names = {_id(image["id"]): file_name(image) for image in self.content["images"]}
        self.image_ids = {file_name(image): image["id"] for image in reversed(self.content["images"])}
        self.annotations: dict[str | None, list[Record]] = defaultdict(list)
        for annotation in self.content["annotations"]:
            self.annotations[names.get(_id(annotation.get("image_id")))].append(annotation)
        self.concepts: dict[int | str | None, str] = {}
        for category in self.content["categories"]:
            with suppress(Unusable):
                self.concepts[_id(category["id"])] = clean_name(category.get("name"))
        self._uses = Counter(_id(each.get("category_id")) for each in self.content["annotations"])
        self._fresh = _new_ids(self.content["annotations"])

    def find(self, image: LabelledImage, region: Region) -> Record:
        """Some tools give several annotations one id. Their concepts and boxes tell them apart."""
        assert image.origin
        found = [
            each
            for place, each in enumerate(self.annotations[image.origin.name])
            if region.id == (place if each.get("id") is None else _id(each["id"]))
            and region.concept == self.concepts.get(_id(each.get("category_id")))
        ]
        return next((each for each in found if stated_box(each) == region.box), found[0])

    def category_id(self, concept: str) -> Any:
        """Of two ids with one name, the one in use. A concept that only another split has is added."""
        categories = self.content["categories"]
        if not (
            named := [each["id"] for each in categories if self.concepts.get(_id(each["id"])) == concept]
        ):
            named = [next(_new_ids(categories))]
            categories.append({"id": named[0], "name": concept, "supercategory": ""})
            self.concepts[_id(named[0])] = concept
        return max(named, key=lambda id: self._uses[_id(id)])

    def add(self, image: LabelledImage, added: Addition) -> None:
        assert image.origin
        box, model = bbox(added.box), self.content["annotations"][0]
        annotation = {
            "id": next(self._fresh),
            "image_id": self.image_ids[image.origin.name],
            "category_id": self.category_id(added.concept),
            "bbox": box,
            "area": plain(box[2] * box[3]),
            "segmentation": [],
            "iscrowd": 0,
        }
        if isinstance(model.get("keypoints"), list):
            annotation |= {"keypoints": [0] * len(model["keypoints"]), "num_keypoints": 0}
        self.content["annotations"].append(annotation)


def _move(annotation: Record, change: Change, size: Size) -> None:
    assert change.box
    box, segmentation = bbox(clipped(change.box, size)), annotation.get("segmentation")
    area = box[2] * box[3]
    if polygons := _polygons(annotation):
        annotation["segmentation"] = flat([change.points(polygon, size) for polygon in polygons])
        area = masks.area(change.mask(size))
    elif segmentation and any(segmentation):
        old = segmentation[0] if isinstance(segmentation, list) else segmentation
        old.update(run_lengths(mask := change.mask(size), isinstance(old["counts"], str)))
        area = masks.area(mask)
    elif (stated := stated_box(annotation)) and not change.region.from_box:
        # A rotated box keeps its angle. Its `bbox` is the box before turning.
        box = bbox(clipped(change.points(np.reshape(stated, (2, 2)), size).ravel().tolist(), size))
        area = box[2] * box[3]
    annotation.update(
        {key: value for key, value in (("bbox", box), ("area", plain(area))) if key in annotation}
    )
    if change.shifted and isinstance(points := annotation.get("keypoints"), list):
        for at in range(0, len(points) - 2, 3):
            if number(points[at + 2]):
                points[at : at + 2] = flat([change.points(shapes.points(points[at : at + 2]), size)])[0]


def _correct(file: Path, edits: Sequence[Edits], originals: Originals) -> bytes:
    document, removed = _Document(file), set()
    for each in edits:
        found = [document.find(each.image, change.region) for change in each.changes]
        for annotation, change in zip(found, each.changes, strict=True):
            if change.removed:
                removed.add(id(annotation))
            if change.concept:
                annotation["category_id"] = document.category_id(change.concept)
            if change.box:
                _move(annotation, change, each.image.size)
        for added in each.additions:
            document.add(each.image, added)
    document.content["annotations"] = [
        each for each in document.content["annotations"] if id(each) not in removed
    ]
    return json_like(document.content, file.read_bytes())


def _stated_polygons(annotations: Annotations) -> Iterator[Polygons | None]:
    document_of = lru_cache(_Document)
    for image, region in annotations:
        assert image.origin
        yield _polygons(document_of(image.origin.path).find(image, region))


WRITER = replace(listed_writer(_correct, (".json",)), polygons=_stated_polygons)
