"""Writes labels of any format as a new COCO file."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from conceptlens.data import masks
from conceptlens.data.canvas import VOID
from conceptlens.data.dataset import LabelledImage, Region
from conceptlens.data.formats.coco import Record
from conceptlens.data.writing.base import Originals, Polygons, Writer
from conceptlens.data.writing.coco import bbox, flat, run_lengths
from conceptlens.data.writing.edits import Edits, box_of
from conceptlens.data.writing.files import inside, link_image, write_file
from conceptlens.data.writing.tracing import traced


def coco_ids(own: Sequence[Any], lowest: int = 0) -> list[int]:
    """The labels' own ids if COCO allows them, with new ones for what has none. Otherwise 1, 2, 3."""
    given = [id for id in own if id is not None]
    if not all(isinstance(id, int) and id >= lowest for id in given) or len(set(given)) < len(given):
        return list(range(1, len(own) + 1))
    fresh = count(max(given, default=0) + 1)
    return [next(fresh) if id is None else id for id in own]


def category_ids(categories: Iterable[Sequence[Any]], concepts: Iterable[str]) -> dict[str, int]:
    """`categories` are pairs of id and concept. CVAT reads the id 0 as "no label", so none gets it."""
    own: dict[str, Any] = {}
    for id, name in [*categories, *((None, name) for name in concepts)]:
        own.setdefault(name, id)
    return dict(zip(own, coco_ids(list(own.values()), lowest=1), strict=True))


def category_records(ids: Mapping[str, int], supercategories: Mapping[str, str]) -> list[Record]:
    return [
        {"id": id, "name": name, "supercategory": supercategories.get(name, "")} for name, id in ids.items()
    ]


def shape_of(region: Region, polygons: Polygons | None = None) -> Record:
    """Only a crowd gets run lengths, as in COCO itself: some tools' importers fail on them."""
    segmentation: Any = []
    if not region.from_box:
        segmentation = (
            run_lengths(region.mask, False) if region.crowd else flat(polygons or traced(region.mask))
        )
    box = bbox(box_of(region))
    return {
        "segmentation": segmentation,
        "bbox": box,
        "area": masks.area(region.mask),
        "iscrowd": int(region.crowd),
    }


def _content(originals: Originals, edits: Sequence[Edits], names: Sequence[str]) -> bytes:
    corrected = {each.image.name: each.applied() for each in edits}
    images = [corrected.get(image.name, image) for image in originals.images]
    image_ids = coco_ids([image.id for image in images])
    regions = [
        (id, region) for id, image in zip(image_ids, images, strict=True) for region in _regions(image)
    ]
    own_ids = [None if str(region.id).startswith("new ") else region.id for _, region in regions]
    categories = category_ids(originals.dataset.categories.items(), (region.concept for _, region in regions))
    document = {
        "info": {"description": "Labels corrected with conceptlens"},
        "licenses": [],
        "images": [
            {"id": id, "file_name": name, "height": image.size[0], "width": image.size[1]}
            for id, name, image in zip(image_ids, names, images, strict=True)
        ],
        "categories": category_records(categories, originals.dataset.supercategories),
        "annotations": [
            {"id": id, "image_id": image_id, "category_id": categories[region.concept]}
            | shape_of(region)
            | ({"attributes": {"difficult": True}} if region.difficult else {})
            for id, (image_id, region) in zip(coco_ids(own_ids), regions, strict=True)
        ],
    }
    return json.dumps(document).encode()


def _regions(image: LabelledImage) -> list[Region]:
    """Pixels that count for nothing become a crowd of a category that our reader knows."""
    return [*image.regions, *([Region(VOID, "new void", image.void, crowd=True)] if image.void else [])]


def _file(originals: Originals, edits: Sequence[Edits]) -> bytes:
    root = os.path.commonpath([image.path.parent for image in originals.images])
    return _content(originals, edits, [image.path.relative_to(root).as_posix() for image in originals.images])


def _folder(originals: Originals, edits: Sequence[Edits], target: Path) -> Path:
    names = [inside(image.name).as_posix() for image in originals.images]
    for name, image in zip(names, originals.images, strict=True):
        link_image(image.path, target / "images" / name)
    write_file(target / "instances.json", _content(originals, edits, names))
    return target / "instances.json"


WRITER = Writer(_folder, _file, (".json",))
