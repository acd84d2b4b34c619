"""Images and masks from Python: any iterable or torch Dataset. Tensors are read without importing torch."""

import os
from collections.abc import Iterator, Mapping, Sized
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

import numpy as np

from conceptlens.data import class_lists, id_maps, masks, shapes
from conceptlens.data.arrays import as_array, spooled
from conceptlens.data.canvas import Canvas, scanner
from conceptlens.data.class_lists import ClassList
from conceptlens.data.dataset import Dataset, LabelKind, Region, Request, Rle, Tally
from conceptlens.data.formats import coco
from conceptlens.data.formats.base import refuse_unused
from conceptlens.data.images import SUFFIXES, Size
from conceptlens.data.mask_values import MaskReader, declared
from conceptlens.data.text import clean_name, identifier, number, shown
from conceptlens.errors import ConceptLensError

_FORMS = (
    "Yield (image, {concept: mask}), (image, array of class ids) or "
    "(image, {'labels': …, 'masks' or 'boxes': …}); for a classifier, (image, class)."
)


def _array(value: Any) -> np.ndarray:
    try:
        return as_array(value)
    except ConceptLensError as error:
        raise ConceptLensError(f"{error} {_FORMS}") from None


def _masks(value: Any, size: Size) -> list[Rle]:
    """One mask or a stack of them."""
    if isinstance(value, Mapping):
        return [shapes.from_rle(dict(value), size)]
    if isinstance(value, str | os.PathLike):
        return [masks.read_mask(Path(value), size)]
    if isinstance(value, list | tuple) and not (value and isinstance(value[0], list | tuple)):
        return [mask for each in value for mask in _masks(each, size)]
    array = _array(value)
    array = array[..., 0] if array.shape == (*size, 1) else array
    if array.ndim < 2:
        raise ConceptLensError(f"A mask has the shape {array.shape}, not H×W. {_FORMS}")
    masks.check_fit((array.shape[-2], array.shape[-1]), size)
    return [masks.encode(each > 0.5) for each in array.reshape(-1, *size)]


def _boxes(value: Any) -> list[Any]:
    layout = getattr(getattr(value, "format", None), "name", "XYXY")  # torchvision's BoundingBoxes have one
    array = _array(value)
    if layout != "XYXY" or (array.size and array.shape[1:] != (4,)):
        raise ConceptLensError(f"Boxes must be N×4 as XYXY in pixels, not {array.shape} as {layout}.")
    return array.tolist()


def _concept(label: Any, classes: ClassList) -> str:
    return clean_name(label) if isinstance(label, str) else classes.name(label)


def _draw_objects(canvas: Canvas, target: Mapping[str, Any], classes: ClassList) -> None:
    """torchvision's detection target."""
    labels = _list(target["labels"])
    drawn = [] if target.get("masks") is None else _masks(target["masks"], canvas.size)
    boxes = [] if target.get("boxes") is None else _boxes(target["boxes"])
    crowds = _list(target.get("iscrowd", [False] * len(labels)))
    if {len(drawn or boxes), len(boxes or drawn), len(crowds)} != {len(labels)}:
        raise ConceptLensError(f"{canvas.name} needs one mask or box for each of its {len(labels)} labels.")
    for id, label in enumerate(labels):
        with canvas.annotation(id):
            box: Any = tuple(map(number, boxes[id])) if boxes else None
            if drawn:
                canvas.add(Region(_concept(label, classes), id, drawn[id], bool(crowds[id]), box=box))
            else:
                canvas.add_box(_concept(label, classes), id, box, bool(crowds[id]))


def _draw_concepts(canvas: Canvas, target: Mapping[Any, Any], classes: ClassList) -> None:
    """An empty mask says that the concept is absent."""
    ids = count()
    for label, value in target.items():
        with canvas.annotation(label):
            for mask in filter(masks.area, _masks(value, canvas.size)):
                canvas.add(Region(_concept(label, classes), next(ids), mask))


def _list(values: Any) -> list[Any]:
    return list(values.tolist() if hasattr(values, "tolist") else values)


def _is_class(target: Any) -> bool:
    """Whether a target is one id or name, and no mask's path."""
    if isinstance(target, str):
        return Path(target).suffix.lower() not in SUFFIXES
    return isinstance(target, int | np.integer) or getattr(target, "shape", None) == ()


def _kind(target: Any, reader: MaskReader) -> LabelKind:
    if _is_class(target):
        return "classes"
    has_objects = isinstance(target, Mapping) or (
        isinstance(target, list) and all(isinstance(each, dict) for each in target)
    )
    return "objects" if has_objects else reader.kind


def _draw_target(canvas: Canvas, target: Any, reader: MaskReader) -> None:
    classes = reader.classes
    if _is_class(target):
        canvas.add_class(_concept(target, classes))
    elif isinstance(target, Mapping) and "labels" in target and target.keys() & {"masks", "boxes"}:
        _draw_objects(canvas, target, classes)
    elif isinstance(target, Mapping):
        _draw_concepts(canvas, target, classes)
    elif isinstance(target, list) and all(isinstance(each, dict) for each in target):
        coco.draw_annotations(canvas, target, classes.name)
    elif isinstance(target, str | os.PathLike):
        reader.draw(canvas, reader.read(Path(target)))
    else:
        ids = _array(target)
        ids = ids[0] if ids.ndim == 3 and len(ids) == 1 else ids
        if ids.ndim != 2:
            raise ConceptLensError(f"The labels of {canvas.name} have the shape {ids.shape}. {_FORMS}")
        reader.draw(canvas, ids > ids.max() / 2 if reader.values == "binary" else id_maps.as_ids(ids))


def _parts(item: Any) -> tuple[Any, Any, Any]:
    """Image, target and name."""
    if isinstance(item, Mapping) and "image" in item and item.keys() & {"masks", "mask", "boxes"}:
        target = item if "labels" in item else item.get("masks", item.get("mask"))
        return item["image"], target, item.get("name")
    if isinstance(item, Mapping) and item.keys() >= {"image", "label"}:
        return item["image"], item["label"], item.get("name")
    if isinstance(item, tuple | list) and len(item) in (2, 3):
        return item[0], item[1], item[2] if len(item) == 3 and isinstance(item[2], str) else None
    raise ConceptLensError(f"An item of the data is {shown(item)}. {_FORMS}")


class _Items:
    """The items with their places as names. The first is taken early, to see what kind of labels it has."""

    def __init__(self, data: Any) -> None:
        self._data = data
        rest = self._each()
        self.first = list(islice(rest, 1))
        self._begun: Iterator[Any] | None = chain(self.first, rest)

    def _each(self) -> Iterator[Any]:
        data = self._data
        # A torch Dataset need not raise IndexError after its last item.
        return iter(data) if hasattr(data, "__iter__") else map(data.__getitem__, range(len(data)))

    def __iter__(self) -> Iterator[tuple[str, tuple[int, Any]]]:
        if self._begun is None and isinstance(self._data, Iterator):
            raise ConceptLensError("The data is an iterator that is used up. Give a list or a Dataset.")
        items, self._begun = self._begun or self._each(), None
        return ((f"item-{place:06}", (place, item)) for place, item in enumerate(items))


def read(data: Any, request: Request) -> Dataset:
    if not hasattr(data, "__iter__") and not (hasattr(data, "__getitem__") and isinstance(data, Sized)):
        raise ConceptLensError(f"The data must be a path, an iterable or a Dataset, not {shown(data)}.")
    items, classes = _Items(data), class_lists.given(request)
    first = _parts(items.first[0])[1] if items.first else {}
    if classes is None and _is_class(first) and isinstance(getattr(data, "classes", None), list | tuple):
        classes = class_lists.from_value(data.classes)  # as torchvision's data sets name them
    reader = declared(request.mask_values or "classes", classes or ClassList())
    if _kind(first, MaskReader("classes", ClassList())) != "semantic":
        refuse_unused(request, ["images", "class_names"], "python")
    owners: dict[str, Path] = {}

    def draw(name: str, numbered: tuple[int, Any], tally: Tally) -> Canvas:
        place, (image, target, given) = numbered[0], _parts(numbered[1])
        if isinstance(image, str | os.PathLike):
            path = (request.images or Path()) / image
            name = path.name if owners.setdefault(path.name, path) == path else path.as_posix()
        else:
            path = spooled(image, request.spool)
        id = target.get("image_id") if isinstance(target, Mapping) and "labels" in target else None
        id = place if id is None else identifier(id.item() if hasattr(id, "item") else id)
        canvas = Canvas(str(given or name), path, tally, id=id)
        _draw_target(canvas, target, reader)
        return canvas

    length = len(data) if isinstance(data, Sized) else None
    return Dataset(
        "python", scanner(items, draw), length, None, reader.classes.categories, kind=_kind(first, reader)
    )
