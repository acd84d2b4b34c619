"""Pictures whose pixels are ids → one mask per id."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import reduce
from pathlib import Path

import numpy as np

from conceptlens.data import masks
from conceptlens.data.canvas import BACKGROUND, VOID, Canvas
from conceptlens.data.class_lists import ClassList, Colour
from conceptlens.data.dataset import Region, Rle, Tally, Unusable
from conceptlens.data.images import Size, inspected
from conceptlens.data.rasters import Raster
from conceptlens.errors import ConceptLensError

MAX_IDS = 65_536
MAX_RUNS = 10_000_000
_BACKGROUNDS = {"background", "bg", "unlabeled", "unlabelled"}
_VOIDS = {"void", "ignore", "ignored"}
VOID_IDS = (255, 65535, -1)
NO_CLASS = -2  # such as black in a colour mask whose list gives it to none


def deep_pixels(raster: Raster, path: Path) -> np.ndarray:
    """A mask of more than 8 bits as H × W stored values, or if it is in colour as H × W × 3 bytes."""
    if raster.bands not in (1, 3) and not raster.is_picture:
        raise Unusable("mask with several bands", f"{path} has {raster.bands}; save one band of class ids")
    values = raster.read([0, 1, 2] if raster.bands >= 3 else [0])
    if (values == values[..., :1]).all() or values.shape[2] == 1:
        return values[..., 0]
    values = np.nan_to_num(values, posinf=0, neginf=0)
    scale = 255 if values.dtype.kind == "f" and values.max() <= 1 else 1 if values.max() < 256 else 1 / 257
    return (values * scale).round().clip(0, 255).astype(np.uint8)


def read_pixels(path: Path) -> np.ndarray:
    """H × W ids from a palette or grey file of any depth; H × W × 3 from one in colour."""
    with inspected(path, "mask") as image:
        if isinstance(image, Raster):
            return as_ids(deep_pixels(image, path))
        if image.format == "JPEG":
            raise Unusable("mask is a JPEG, which blurs ids", f"export {path} as PNG")
        if image.mode in ("LA", "PA"):
            return np.asarray(image.getchannel(0))
        if len(image.getbands()) > 1:
            return np.asarray(image.convert("RGB"))
        return as_ids(np.asarray(image))


def as_ids(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f" and not ((np.abs(values) < 2**31) & (values == values.round())).all():
        raise Unusable("mask holds fractions in place of ids")
    if values.dtype.kind == "b":
        return np.where(values, np.uint8(1), np.uint8(0))  # Pillow stores True as 255
    return values if values.dtype.kind in "iu" else values.astype(np.int32)


def packed(pixels: np.ndarray) -> np.ndarray:
    """R + 256 G + 256² B, which is also how COCO's panoptic format writes an id."""
    if pixels.ndim == 2:
        return pixels
    return pixels[..., 0] | pixels[..., 1].astype(np.int32) << 8 | pixels[..., 2].astype(np.int32) << 16


def read_ids(path: Path, colours: Mapping[Colour, int], grey_is_id: bool = True) -> np.ndarray:
    """A mask's ids. One in colour is looked up in `colours`, unless it is all grey and `grey_is_id`."""
    pixels = read_pixels(path)
    if pixels.ndim == 2:
        return pixels
    if grey_is_id and (pixels[..., :1] == pixels[..., 1:]).all():
        return pixels[..., 0]
    [values], lengths = _runs(packed(pixels))
    present, which = np.unique(values, return_inverse=True)
    ids = []
    for value in present.tolist():
        colour = (value & 255, value >> 8 & 255, value >> 16)
        if colour not in colours and value:
            raise Unusable("mask has a colour that the class list does not give", f"RGB {colour} in {path}")
        ids.append(colours.get(colour, NO_CLASS))
    return np.repeat(np.array(ids, np.int32)[which], lengths).reshape(pixels.shape[1::-1]).T


def size_of(ids: np.ndarray) -> Size:
    return ids.shape[0], ids.shape[1]


def _runs(*maps: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """The runs down the columns in which no map changes: each map's values, and the lengths."""
    flats = [each.ravel(order="F") for each in maps]
    changes = reduce(np.logical_or, (flat[1:] != flat[:-1] for flat in flats))
    if np.count_nonzero(changes) > MAX_RUNS:
        raise Unusable(f"mask beyond the limit of {MAX_RUNS:,} runs; is it a photograph?")
    starts = np.append(0, np.flatnonzero(changes) + 1)
    return [flat[starts] for flat in flats], np.diff(starts, append=maps[0].size)


def _grouped(values: np.ndarray, lengths: np.ndarray, size: Size) -> Iterator[tuple[int, Rle]]:
    ends = lengths.cumsum()
    order = np.argsort(values, kind="stable")
    present, firsts = np.unique(values[order], return_index=True)
    if len(present) > MAX_IDS:
        raise Unusable(f"mask beyond the limit of {MAX_IDS:,} ids; is it a photograph?")
    for id, runs in zip(present.tolist(), np.split(order, firsts[1:]), strict=True):
        yield id, masks.from_edges(np.append(ends[runs] - lengths[runs], ends[runs]), size)


def separate(ids: np.ndarray) -> Iterator[tuple[int, Rle]]:
    """Each id with its mask, from one pass over the pixels however many ids there are."""
    [values], lengths = _runs(ids)
    return _grouped(values, lengths, size_of(ids))


def areas(ids: np.ndarray) -> Counter[int]:
    """How many pixels each id covers. Empty for a mask beyond the limits."""
    try:
        return Counter({id: masks.area(mask) for id, mask in separate(ids)})
    except Unusable:
        return Counter()


def separate_objects(classes: np.ndarray, objects: np.ndarray) -> Iterator[tuple[int, int, Rle]]:
    """Each class and object that share pixels, with these. Void in `objects` is no object, like 0."""
    masks.check_fit(size_of(objects), size_of(classes))
    (kinds, numbers), lengths = _runs(classes, objects)
    pairs = kinds.astype(np.int64) << 32 | np.where(np.isin(numbers, VOID_IDS), 0, numbers)
    for pair, mask in _grouped(pairs, lengths, size_of(classes)):
        yield pair >> 32, pair % 2**32, mask


def role(name: str) -> str:
    """In a mask, a class with a name like `background` or `void` is no concept."""
    plain = name.strip("_").lower()
    return BACKGROUND if plain in _BACKGROUNDS else VOID if plain in _VOIDS else name


def _starts_with_class(classes: ClassList) -> bool:
    """Such a list may have been written without its background, which would shift every name by one."""
    return classes.by_place and not classes.colours and role(classes.names.get(0, BACKGROUND)) != BACKGROUND


def concept(classes: ClassList, id: int) -> str:
    if id in classes.names:
        return role(classes.names[id])
    if id in classes.ordinary:
        return classes.name(id)
    if id in (0, NO_CLASS):
        return BACKGROUND
    if id in VOID_IDS:
        return VOID
    if id == len(classes.names) and _starts_with_class(classes):
        raise ConceptLensError(
            f"A mask holds id {id}, but the class list ends at {id - 1}. If id 0 is the background and not "
            f"{classes.names[0]!r}, put 'background' first in the list; if {id} is void, put 'void' last."
        )
    return classes.name(id)


def note_first_class(classes: ClassList, notes: Tally) -> None:
    if _starts_with_class(classes):
        notes.add("id 0 is read as a class; if it is the background, list that first", classes.names[0])


def draw_classes(canvas: Canvas, ids: np.ndarray, classes: ClassList) -> None:
    """One region for each class in the mask, with the class's id as its own."""
    masks.check_fit(size_of(ids), canvas.size)
    parts = defaultdict(list)
    for value, mask in separate(ids):
        parts[classes.mapping.get(value, value)].append(mask)
    for id, found in parts.items():
        with canvas.annotation(id):
            name = concept(classes, id)
            canvas.add(Region(name, id, masks.union(found)))
            assumed = name in (BACKGROUND, VOID) and id not in classes.names and id != NO_CLASS
            if assumed and not classes.mapping and not classes.standard:
                meaning = "void" if name == VOID else "background"
                canvas.note(f"id {id} is read as {meaning} (if it is a class, name it with --class-names)")


def draw_objects(canvas: Canvas, ids: np.ndarray, name: str) -> None:
    """One region for each number in the mask. 255 is an object if the count gets there, else void."""
    found = dict(separate(ids))
    for id, mask in found.items():
        if id < 0 or (id in VOID_IDS and ids.itemsize * 8 == id.bit_length() and id - 1 not in found):
            canvas.add(Region(VOID, id, mask))
            canvas.note(f"id {id} is read as void")
        elif id:
            canvas.add(Region(name, id, mask))
