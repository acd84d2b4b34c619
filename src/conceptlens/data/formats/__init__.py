"""Recognises a data set's format and opens it. Each format is a module here, and an entry in `_TRIED`."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from conceptlens.data import masks
from conceptlens.data.dataset import Dataset, LabelledImage, MaskValues, Request, Tally
from conceptlens.data.folders import is_file, is_folder
from conceptlens.data.formats import (
    cityscapes,
    class_folders,
    coco,
    csv_boxes,
    csv_classes,
    cvat,
    hugging_face,
    iterables,
    kitti,
    label_studio,
    labelme,
    mask_folders,
    mask_yaml,
    mvtec,
    panoptic,
    unread,
    voc,
    yolo,
)
from conceptlens.data.formats.base import Format, Source, refuse_unused
from conceptlens.errors import ConceptLensError, unknown

FROM_BOX = "box serves as the mask"

# The first that recognises the data reads it, so the more particular a layout, the earlier it stands.
_TRIED = (
    cityscapes.FORMAT,
    labelme.FORMAT,
    panoptic.FORMAT,
    coco.FORMAT,
    mask_yaml.FORMAT,
    yolo.FORMAT,
    voc.FORMAT,
    mvtec.FORMAT,
    mask_folders.FORMAT,
    cvat.FORMAT,
    label_studio.FORMAT,
    kitti.FORMAT,
    hugging_face.FORMAT,
    csv_boxes.FORMAT,
    csv_classes.FORMAT,
    class_folders.FORMAT,
)
FORMATS = {each.name: each for each in _TRIED}
_EXPECTED = f"Give a label file or a data set's folder in one of these formats: {', '.join(sorted(FORMATS))}."


def open_dataset(
    data: Any,
    *,
    images: Path | str | None = None,
    format: str | None = None,
    split: str | None = None,
    boxes: bool = False,
    class_names: Path | str | Sequence[str] | Mapping[int, str] | None = None,
    mask_values: MaskValues | None = None,
    spool: Path | None = None,
) -> Dataset:
    """Opens labels, and reads at most a sample of the masks and images. `Dataset.scan` reads them all.

    An option that the labels' format has no use for is refused.

    Args:
        data: A label file or folder, `coco-val2017`, `voc2012-val`, an iterable or a torch Dataset.
        images: The images' folder, if they are not near the labels.
        format: One of `FORMATS`, in place of the recognised one.
        split: One split, such as `val`. By default all are read.
        boxes: Whether each object's box replaces its mask.
        class_names: The names of the ids in masks, YOLO labels or arrays: a file, a list or a map.
        mask_values: What the numbers in masks stand for. By default, a sample of the masks decides.
        spool: Where images that have no file are written. By default, into the cache.
    """
    if format is not None and format not in FORMATS:
        raise unknown("format", format, sorted(FORMATS))
    if mask_values is not None and mask_values not in get_args(MaskValues):
        raise unknown("--mask-values", mask_values, get_args(MaskValues))
    folder = None if images is None else _absolute(images)
    if folder and not is_folder(folder):
        raise ConceptLensError(f"--images takes a folder, and {images} is none.")
    names = _absolute(class_names) if isinstance(class_names, str | os.PathLike) else class_names
    request = Request(folder, split, bool(boxes), names, mask_values, spool and _absolute(spool))
    if isinstance(data, str | os.PathLike):
        source = Source(_existing(data))
        chosen = FORMATS[format] if format else _recognised(source, request)
        refuse_unused(request, chosen.takes, chosen.name)
        dataset = chosen.read(source, request)
    elif split or format:
        raise ConceptLensError("--split and --format apply to files. Leave them out for an iterable.")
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


def _recognised(source: Source, request: Request) -> Format:
    found = next((each for each in _TRIED if each.recognises(source)), None)
    if found in (None, class_folders.FORMAT):  # any folder with subfolders of images passes for these
        unread.refuse_known(source)
    suffix = source.path.suffix.lower()
    if source.is_file:
        found = found or next((each for each in _TRIED if suffix in each.suffixes), None)
    elif request.images and found in (None, class_folders.FORMAT):
        found = mask_folders.FORMAT  # pictures that label the images elsewhere
    if found:
        return found
    if not source.is_file:
        raise ConceptLensError(
            f"No labels were recognised in {source.path}. {_EXPECTED} Masks in a folder of any name are read "
            "with --images. For images alone, use discover."
        )
    packed = suffix in (".zip", ".tar", ".gz", ".tgz", ".7z")
    raise ConceptLensError(f"{source.path} is no label file. {'Unpack it first.' if packed else _EXPECTED}")


def _as_boxes(image: LabelledImage) -> LabelledImage:
    regions = (
        replace(region, mask=masks.from_box(masks.box(region.mask), image.size), from_box=True)
        for region in image.regions
    )
    return replace(image, regions=tuple(regions), void=None)


def _note_similar_names(concepts: set[str], tally: Tally) -> None:
    """`Car` and `car` may be one class or two, as `A` and `a` are."""
    spellings = defaultdict(list)
    for name in sorted(concepts):
        spellings[re.sub(r"[\s_.,-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()].append(
            name
        )
    for names in spellings.values():
        if len(names) > 1:
            tally.add(
                "concepts that differ only in case or punctuation, and are kept apart", " and ".join(names)
            )


def _scan(dataset: Dataset, boxes: bool, tally: Tally) -> Iterator[LabelledImage]:
    """Adds what holds for every format: forced boxes, their count, and an error if nothing can be read."""
    concepts = set()
    for image in map(_as_boxes, dataset.scan(tally)) if boxes else dataset.scan(tally):
        for region in image.regions:
            concepts.add(region.concept)
            if region.from_box:
                tally.add(FROM_BOX, f"{image.name} #{region.id}")
        if not image.regions:
            tally.add("image without labels", image.name)
        yield image
    _note_similar_names(concepts, tally)
    if not concepts:
        lines = "".join(f"\n  {line}" for line in tally.lines())
        raise ConceptLensError(f"No labelled image could be read from {dataset.source or 'the data'}.{lines}")
