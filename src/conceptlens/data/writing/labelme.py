"""Corrects LabelMe's files. A file that no edit is about is copied as it is."""

import base64
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from conceptlens.data import shapes
from conceptlens.data.dataset import Box, LabelledImage, Region, Unusable
from conceptlens.data.folders import is_folder, portable
from conceptlens.data.images import Size, decoded
from conceptlens.data.text import clean_name, read_json
from conceptlens.data.writing.base import Annotations, Originals, Polygons, Writer
from conceptlens.data.writing.edits import Addition, Change, Edits, box_of, mapped, plain
from conceptlens.data.writing.files import copy_file, copy_folder, json_like, link_image, write_file

Shape = dict[str, Any]


def _parts(listed: list[Shape], region: Region) -> list[Shape]:
    """The shapes of one object: they share a label and a group."""
    first = listed[int(region.id)]
    if first.get("group_id") is None:
        return [first]
    parts = []
    for shape in listed:
        with suppress(Unusable):
            if (
                shape.get("group_id") == first["group_id"]
                and clean_name(shape.get("label")) == region.concept
            ):
                parts.append(shape)
    return parts


def _corners(box: Box) -> np.ndarray:
    """LabelMe's shapes include the pixels at their far ends."""
    return np.reshape(box, (2, 2)) - [[0], [1]]


def _written(points: np.ndarray) -> list[list[float]]:
    return [[float(plain(value)) for value in point] for point in points]


def _move(shape: Shape, change: Change, size: Size) -> None:
    assert change.box
    old, new = (_corners(box).ravel().tolist() for box in (box_of(change.region), change.box))
    points = mapped(shapes.points(shape.get("points")), old, new)
    if shape.get("shape_type") == "mask":
        start, end = np.rint(points[:2]).astype(int)
        with decoded(io.BytesIO(base64.b64decode(shape["mask"])), "mask", "embedded") as picture:
            resized = picture.resize(tuple(np.maximum(end - start + 1, 1).tolist()), Image.Resampling.NEAREST)
        resized.save(buffer := io.BytesIO(), "PNG")
        shape["mask"], points = base64.b64encode(buffer.getvalue()).decode(), np.array([start, end])
    elif shape.get("shape_type") != "circle":  # whose second point gives its radius
        points = points.clip(0, np.subtract(size[::-1], 1))
    shape["points"] = _written(points)


def _relabel(parts: list[Shape], concept: str, listed: list[Shape]) -> None:
    """The object gets a group of its own if it would otherwise merge with another one."""
    group = parts[0].get("group_id")
    if group is not None and any(
        each.get("group_id") == group and each.get("label") == concept for each in listed
    ):
        fresh = 1 + max((id for each in listed if isinstance(id := each.get("group_id"), int)), default=0)
        for shape in parts:
            shape["group_id"] = fresh
    for shape in parts:
        shape["label"] = concept


def _rectangle(added: Addition) -> Shape:
    points = _written(_corners(added.box))
    return {
        "label": added.concept,
        "points": points,
        "group_id": None,
        "shape_type": "rectangle",
        "flags": {},
    }


def _correct(document: dict[str, Any], edits: Edits) -> None:
    listed, removed = document["shapes"], set()
    objects = [_parts(listed, change.region) for change in edits.changes]
    for parts, change in zip(objects, edits.changes, strict=True):
        if change.removed:
            removed |= set(map(id, parts))
        if change.concept:
            _relabel(parts, change.concept, listed)
        for shape in parts if change.box else ():
            with suppress(Unusable):  # a part that the reader has skipped
                _move(shape, change, edits.image.size)
    document["shapes"] = [
        *(each for each in listed if id(each) not in removed),
        *map(_rectangle, edits.additions),
    ]


def _write_one(image: LabelledImage, edits: Edits | None, originals: Originals, place: Path) -> None:
    """An image that the copy lacks is put beside its label file."""
    assert image.origin
    is_embedded = originals.spool is not None and image.path.is_relative_to(originals.spool)
    is_apart = not is_embedded and not image.path.is_relative_to(originals.source)
    if not edits and not is_apart:
        return
    document = read_json(image.origin.path)
    renamed = is_apart and portable(str(document.get("imagePath"))) != image.path.name
    if is_apart:
        link_image(image.path, place.with_name(image.path.name))
    if renamed:
        document["imagePath"] = image.path.name
    if edits:
        _correct(document, edits)
    if edits or renamed:
        write_file(place, json_like(document, image.origin.path.read_bytes()))


def _write(originals: Originals, edits: Sequence[Edits], target: Path) -> Path:
    source, by_name = originals.source, {each.image.name: each for each in edits}
    home = source if is_folder(source) else source.parent
    if is_folder(source):
        copy_folder(source, target)
    else:
        copy_file(source, target / source.name)
    for image in originals.images:
        assert image.origin
        _write_one(image, by_name.get(image.name), originals, target / image.origin.path.relative_to(home))
    return target


def _stated_polygons(annotations: Annotations) -> Iterator[Polygons | None]:
    for image, region in annotations:
        assert image.origin
        parts = _parts(read_json(image.origin.path)["shapes"], region)
        are_polygons = all((shape.get("shape_type") or "polygon") == "polygon" for shape in parts)
        yield [shapes.points(shape.get("points")) for shape in parts] if are_polygons else None


WRITER = Writer(_write, polygons=_stated_polygons)
