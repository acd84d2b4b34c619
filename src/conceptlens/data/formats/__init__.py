"""Recognises a data set's format and opens it."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from conceptlens.data import masks
from conceptlens.data.dataset import Dataset, LabelledImage, Request, Tally
from conceptlens.data.folders import is_file, is_folder
from conceptlens.data.formats import (
    cityscapes,
    class_folders,
    coco,
    coco_folders,
    csv_classes,
    iterables,
    labelme,
    mask_folders,
    voc,
    yolo,
)
from conceptlens.errors import ConceptLensError, unknown

FROM_BOX = "box serves as the mask"

_READERS: dict[str, Callable[[Path, Request], Dataset]] = {
    "coco": partial(coco_folders.read, format="coco"),
    "coco-panoptic": partial(coco_folders.read, format="coco-panoptic"),
    "voc": voc.read,
    "yolo": yolo.read,
    "labelme": labelme.read,
    "cityscapes": cityscapes.read,
    "masks": mask_folders.read,
    "csv": csv_classes.read,
    "class-folders": class_folders.read,
}
# The more particular a layout, the earlier it is tried.
_LAYOUTS = (
    (cityscapes.recognises, cityscapes.read),
    (labelme.recognises_folder, labelme.read),
    (coco_folders.recognises, coco_folders.read),
    (yolo.recognises, yolo.read),
    (voc.recognises, voc.read),
    (mask_folders.recognises, mask_folders.read),
    (class_folders.recognises, class_folders.read),
)
_EXPECTED = (
    "Give a COCO or LabelMe JSON file, a YOLO data.yaml, or a data set's folder in one of these formats: "
    f"{', '.join(_READERS)}."
)


def open_dataset(
    data: Any,
    *,
    images: Path | str | None = None,
    format: str | None = None,
    split: str | None = None,
    boxes: bool = False,
    class_names: Path | str | Sequence[str] | Mapping[int, str] | None = None,
    spool: Path | None = None,
) -> Dataset:
    """Opens labels without reading an image or drawing a mask: `Dataset.scan` does that.

    Args:
        data: A label file or folder, `coco-val2017`, `voc2012-val`, an iterable or a torch Dataset.
        images: The images' folder, if they are not near the labels.
        format: Overrides the recognised format.
        split: One split, such as `val`. By default all are read.
        boxes: Whether each object's box replaces its mask.
        class_names: The names of the ids in masks, YOLO labels or arrays: a file, a list or a map.
        spool: Where images that have no file are written. By default, into the cache.
    """
    if format is not None and format not in _READERS:
        raise unknown("format", format, _READERS)
    folder = None if images is None else _absolute(images)
    if folder and not is_folder(folder):
        raise ConceptLensError(f"--images takes a folder, and {images} is none.")
    names = _absolute(class_names) if isinstance(class_names, str | os.PathLike) else class_names
    request = Request(folder, split, boxes, names, spool and _absolute(spool))
    if isinstance(data, str | os.PathLike):
        dataset = _open_path(_existing(data), request, format)
    elif split or format:
        raise ConceptLensError("split and format apply to files. Leave them out for an iterable.")
    else:
        dataset = iterables.read(data, request)
    if boxes and dataset.kind == "classes":
        raise ConceptLensError("These labels give each image a class, and have no boxes. Leave out --boxes.")
    return replace(dataset, scan=partial(_scan, dataset, boxes))


def _absolute(path: str | os.PathLike[str]) -> Path:
    given = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own raises on an unknown user)
    return given.resolve() if ".." in given.parts else given.absolute()


def _existing(data: str | os.PathLike[str]) -> Path:
    path = _absolute(data)
    if is_file(path) or is_folder(path):
        return path
    from conceptlens.data.downloads import DOWNLOADS, fetch

    if str(data) in DOWNLOADS:
        return fetch(str(data))
    raise ConceptLensError(
        f"{data} is no file or folder. Give a label file, a data set's folder, {' or '.join(DOWNLOADS)}."
    )


def _open_path(path: Path, request: Request, format: str | None) -> Dataset:
    if is_file(path):
        return _open_file(path, request, format)
    if format:
        return _READERS[format](path, request)
    for recognises, read in _LAYOUTS:
        if recognises(path):
            return read(path, request)
    if request.images:
        return mask_folders.read(path, request)
    raise ConceptLensError(
        f"No labels were recognised in {path}. {_EXPECTED} For images alone, use discover."
    )


def _open_file(file: Path, request: Request, format: str | None) -> Dataset:
    suffix = file.suffix.lower()
    if format in ("coco", "coco-panoptic") or (format is None and suffix == ".json"):
        document = coco.load(file)
        if format is None and labelme.recognises(document):
            return labelme.read(file, request)
        if request.split:
            raise ConceptLensError(f"{file} is one split already. Leave out --split.")
        return coco_folders.read_file(file, document, request, format)
    if format is None and suffix in (".yaml", ".yml", ".data"):
        format = "yolo"
    elif format is None and suffix in (".csv", ".tsv"):
        format = "csv"
    elif format is None and (suffix == ".xml" or (suffix == ".txt" and "ImageSets" in file.parts)):
        format = "voc"
    if format is None:
        packed = suffix in (".zip", ".tar", ".gz", ".tgz", ".7z")
        raise ConceptLensError(f"{file} is no label file. {'Unpack it first.' if packed else _EXPECTED}")
    return _READERS[format](file, request)


def _as_boxes(image: LabelledImage) -> LabelledImage:
    regions = (
        replace(region, mask=masks.from_box(masks.box(region.mask), image.size), from_box=True)
        for region in image.regions
    )
    return replace(image, regions=tuple(regions), void=None)


def _scan(dataset: Dataset, boxes: bool, tally: Tally) -> Iterator[LabelledImage]:
    """Adds what holds for every format: forced boxes, their count, and an error if nothing can be read."""
    labelled = False
    for image in map(_as_boxes, dataset.scan(tally)) if boxes else dataset.scan(tally):
        for region in image.regions:
            labelled = True
            if region.from_box:
                tally.add(FROM_BOX, f"{image.name} #{region.id}")
        if not image.regions:
            tally.add("image without labels", image.name)
        yield image
    if not labelled:
        lines = "".join(f"\n  {line}" for line in tally.lines())
        raise ConceptLensError(f"No labelled image could be read from {dataset.source or 'the data'}.{lines}")
