"""Decides what the numbers in a data set's masks stand for, from its class list and a sample of the masks.

They are class ids, or the numbers of one class's objects, or the two tones of a binary mask. What is decided
is noted. Where the sample leaves it open, the user is asked for `--mask-values`.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from conceptlens.data import binary_masks, id_maps, masks
from conceptlens.data.binary_masks import Tones
from conceptlens.data.canvas import BACKGROUND, VOID, Canvas
from conceptlens.data.class_lists import ClassList, Colour
from conceptlens.data.dataset import LabelKind, MaskValues, Region, Tally, Unusable
from conceptlens.errors import ConceptLensError
from conceptlens.files import digest

_SAMPLE = 32  # masks that are not empty
_MOST_READ = 2000  # masks, in search of those
_MOST_PIXELS = 2**26
_GREY_STEP = 16  # ids as far apart as this were chosen to be seen, and 255 is then one of them
_MANY_OBJECTS = 20
_UNNAMED = (
    "no class list was found, so concepts are named by id (give --class-names, or if the ids number the "
    "objects of one class, --mask-values objects)"
)


@dataclass(frozen=True)
class MaskReader:
    """Reads a data set's masks as it was decided."""

    values: MaskValues
    classes: ClassList  # unless the values are classes, it holds the one concept
    white: np.ndarray | None = None  # the object's colour in binary masks that the user did not declare so
    palette: Mapping[Colour, int] = field(default_factory=dict)  # for a class list without colours

    @property
    def kind(self) -> LabelKind:
        return "objects" if self.values == "objects" else "semantic"

    def read(self, path: Path) -> np.ndarray:
        if self.values == "binary":
            return binary_masks.foreground(binary_masks.read_tones(path), self.white).astype(np.uint8)
        if self.values == "objects":
            return id_maps.packed(id_maps.read_pixels(path))
        return id_maps.read_ids(path, self.classes.colours or self.palette, not self.classes.colours)

    def draw(self, canvas: Canvas, ids: np.ndarray) -> None:
        if self.values == "classes":
            id_maps.draw_classes(canvas, ids, self.classes)
            return
        masks.check_fit(id_maps.size_of(ids), canvas.size)
        [(class_id, concept)] = self.classes.names.items()
        if self.values == "objects":
            id_maps.draw_objects(canvas, ids, concept)
        elif ids.any():
            canvas.add(Region(concept, class_id, masks.encode(ids)))


def _sample(paths: Sequence[Path]) -> list[tuple[Path, Tones]]:
    """Masks with something in them, in an order that depends on their names alone."""
    sample, pixels = [], 0
    for path in sorted(paths, key=lambda each: digest(each.name.encode(errors="replace")))[:_MOST_READ]:
        with suppress(Unusable):  # the scan will name it
            tones = binary_masks.read_tones(path)
            if tones.pixels.any():
                sample.append((path, tones))
                pixels += tones.pixels.size
        if len(sample) == _SAMPLE or pixels > _MOST_PIXELS:
            break
    return sample


def _grey_ids(sample: Sequence[tuple[Path, Tones]]) -> list[np.ndarray]:
    """The ids of the sampled masks that hold them as numbers and not as colours."""
    found = []
    for path, _ in sample:
        with suppress(Unusable):
            found.append(id_maps.read_ids(path, {}))
    return found


def _concepts(classes: ClassList) -> dict[int, str]:
    return {id: name for id, name in classes.names.items() if id_maps.role(name) not in (BACKGROUND, VOID)}


def declared(values: MaskValues, classes: ClassList) -> MaskReader:
    """The reader for masks whose meaning is known."""
    if values == "classes":
        return MaskReader(values, classes)
    names = list(_concepts(classes).values())
    if len(names) > 1:
        raise ConceptLensError(
            f"--mask-values {values} reads one class, but the class list names {len(names)}. Give its name "
            "alone with --class-names."
        )
    default = "object" if values == "objects" else "foreground"
    return MaskReader(values, ClassList({1: names[0] if names else default}))


def _binary(sample: Sequence[Tones], classes: ClassList, palette: Mapping[Colour, int]) -> np.ndarray | None:
    """The object's colour if the masks are binary, unless they are also plain masks of class ids."""
    concepts = _concepts(classes)
    if len(concepts) > 1 or (white := binary_masks.common_white(sample)) is None:
        return None
    lossless = not any(tones.lossy for tones in sample)
    if len(white) == 3:
        listed = tuple(white.tolist()) in (classes.colours or palette)
        return None if (listed or classes.colours) and lossless else white
    value = int(white[0])
    if id_maps.role(classes.names.get(value, "")) == VOID:
        return None
    if value in binary_masks.WHITES or not lossless or any(map(binary_masks.has_edges, sample)):
        return white
    return white if concepts and value not in concepts else None


def _share_in_one_piece(sample: Sequence[np.ndarray]) -> float:
    """How many of the ids in a mask cover one connected area. An object's does, and a class's seldom."""
    from scipy import ndimage  # slow to import, and seldom needed

    whole = []
    for ids in sample[:8]:
        parts = [mask for id, mask in id_maps.separate(ids) if id > 0]
        for mask in parts[:: len(parts) // 16 + 1]:
            x0, y0, x1, y1 = masks.box(mask)
            pieces, _ = ndimage.label(masks.decode(mask)[y0:y1, x0:x1], np.ones((3, 3)))
            areas = np.bincount(pieces.ravel())[1:]
            whole.append(areas.max() >= 0.9 * areas.sum())
    return float(np.mean(whole))


def _numbers_objects(
    sample: Sequence[np.ndarray], present: Sequence[Sequence[int]], one_name: bool
) -> bool | None:
    """Whether each mask counts its objects 1, 2, 3 and so on. None if that may or may not be so.

    Classes come and go on their own, so that masks have gaps in their ids. Only a few nested classes, such as
    an organ and its tumour, look like counting. `one_name` says that the class list names one concept.
    """
    counted = [
        ids for each in present if (ids := [id for id in each if id > 0 and id not in id_maps.VOID_IDS])
    ]
    most = max(map(len, counted), default=0)
    if most < (2 if one_name else 3):
        return False
    gapless = np.mean([set(ids) == set(range(1, ids[-1] + 1)) - {255} for ids in counted]) >= 0.9
    many = np.median(list(map(len, counted))) >= _MANY_OBJECTS
    if not (gapless or many) or _share_in_one_piece(sample) < 0.75:
        return False
    counts = len(set(map(len, counted)))
    if one_name or many or (counts >= 3 and most >= 5):
        return True
    return None if counts >= 3 or most >= 8 else False


def _holds_objects(
    sample: Sequence[np.ndarray], areas: Sequence[Counter[int]], classes: ClassList, name: str
) -> bool:
    """Whether the masks number objects. Raises the question to the user where that is open."""
    concepts = _concepts(classes)
    if len(concepts) > 1 or classes.colours:
        return False
    present = [sorted(each) for each in areas]
    objects = _numbers_objects(sample, present, one_name=bool(concepts))
    lone_name = classes.by_place and len(classes.names) == 1
    unexplained = lone_name and {id for ids in present for id in ids} - {0, 1, *id_maps.VOID_IDS}
    if objects is None or (unexplained and not objects):
        raise ConceptLensError(
            f"The ids in the masks of {name} may be classes, or may number the objects of one class. Say "
            "which with --mask-values classes or objects, or name each id with --class-names."
        )
    return objects


def _is_grey_scale(ids: Sequence[int]) -> bool:
    """Whether ids are grey levels such as 0, 128 and 255, and not small numbers with 255 for void."""
    levels = sorted({0, *ids})
    steps = [high - low for low, high in pairwise(levels)]
    return len(levels) > 2 and levels[-1] <= 255 and min(steps) >= _GREY_STEP and max(steps) <= 192


def _unnamed(areas: Counter[int], notes: Tally, name: str) -> ClassList:
    """Without a class list, the data say whether 0 and 255 are classes."""
    ordinary = set()
    if 255 in areas and _is_grey_scale(list(areas)):
        ordinary.add(255)
        notes.add("the ids are grey levels, so 255 is read as a class and not as void", name)
    others = [area for id, area in areas.items() if id and (id in ordinary or id not in id_maps.VOID_IDS)]
    if len(others) > 1 and 0 < areas[0] < max(others):
        ordinary.add(0)
        notes.add("another id covers more than id 0, so id 0 is read as a class and not as background", name)
    return ClassList(ordinary=frozenset(ordinary))


def _named(classes: ClassList, ids: Sequence[int], notes: Tally, name: str) -> ClassList:
    """A class list applied to masks that hold grey levels in place of its ids."""
    levels = sorted(id for id in ids if id)
    if not levels or set(levels) <= classes.names.keys():
        return classes
    if all((level,) * 3 in classes.colours for level in levels):
        greys = {colour[0]: id for colour, id in classes.colours.items() if len(set(colour)) == 1}
        return replace(classes, mapping=greys)
    concepts = _concepts(classes)
    if classes.by_place and not classes.colours and _is_grey_scale(levels):
        for candidates in (levels, [0, *levels]):
            if len(candidates) == len(concepts):
                pairs = dict(zip(candidates, concepts, strict=True))
                listed = ", ".join(f"{level} is {concepts[id]}" for level, id in pairs.items())
                notes.add(
                    "the masks hold grey levels, which are named in the list's order", f"{name} ({listed})"
                )
                return ClassList(classes.names, mapping={0: id_maps.NO_CLASS} | pairs)
    return classes


def decide(
    paths: Sequence[Path],
    classes: ClassList,
    values: MaskValues | None,
    notes: Tally,
    name: str,
    standard: ClassList | None = None,
) -> MaskReader:
    """How to read the masks at `paths`, of the data set `name`. `values` is what the user declared.

    `standard` holds the names and colours of a format whose masks are class masks unless they are binary.
    """
    if values in ("objects", "binary"):
        return declared(values, classes)
    palette = standard.colours if standard else {}
    sample = [] if classes.mapping else _sample(paths)
    if values is None and (white := _binary([tones for _, tones in sample], classes, palette)) is not None:
        if not classes.names:
            notes.add(
                "the masks are binary, and their object is named foreground (or give --class-names)", name
            )
        return replace(declared("binary", classes), white=white)
    if standard and not classes.names:
        notes.add("no class list was found, so the ids are the format's own (or give --class-names)", name)
        return MaskReader("classes", ClassList(standard.names, standard=True), palette=palette)
    grey = _grey_ids(sample)
    areas_by_mask = [id_maps.areas(ids) for ids in grey]
    areas = sum(areas_by_mask, Counter[int]())
    if values is None and not standard and _holds_objects(grey, areas_by_mask, classes, name):
        notes.add("each mask numbers its objects, which are one concept (or give --mask-values)", name)
        return declared("objects", classes)
    if not classes.names:
        notes.add(_UNNAMED, name)
        return MaskReader("classes", _unnamed(areas, notes, name))
    if classes.by_place and len(classes.names) == 1:
        classes = ClassList({1: classes.names[0]})
    classes = _named(classes, list(areas), notes, name)
    id_maps.note_first_class(classes, notes)
    return MaskReader("classes", replace(classes, standard=bool(standard)), palette=palette)
