"""What all readers share: one image's labels are drawn on a canvas, and faults are counted by name."""

import os
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from conceptlens.data import masks, shapes, splits
from conceptlens.data.dataset import Box, LabelledImage, Origin, Region, Rle, Tally, Unusable
from conceptlens.data.folders import is_file
from conceptlens.data.images import Size, check_size, file_digest, image_sizes

T = TypeVar("T")

VOID = "__ignore__"  # LabelMe's name for pixels that count for nothing
BACKGROUND = "_background_"
SCORED = "image whose labels have scores, which are ignored"


class Canvas:
    """An image's regions as they are read. `recorded` is the size that the labels give for it."""

    def __init__(
        self,
        name: str,
        path: Path,
        tally: Tally,
        recorded: Size | None = None,
        id: int | str | None = None,
        split: str | None = None,
    ) -> None:
        self.name, self.path, self.tally, self.id = name, path, tally, id
        self.split = split or splits.of_folders(name)
        if recorded:
            check_size(recorded)
        displayed, stored = image_sizes(path)
        self.size = recorded or displayed
        if self.size != stored:
            masks.check_fit(self.size, displayed)
        self.upright = self.size == displayed
        self.origin: Origin | None = None
        self._regions: list[Region] = []
        self._void: list[Rle] = []

    @contextmanager
    def annotation(self, id: object) -> Iterator[None]:
        """A fault in this block costs the one annotation."""
        try:
            yield
        except Unusable as fault:
            self.skip(id, fault.reason, fault.detail)

    def add(self, region: Region) -> None:
        if region.concept == VOID:
            self._void.append(region.mask)
        elif region.concept == BACKGROUND:
            return
        elif masks.area(region.mask):
            self._regions.append(region)
        else:
            self.skip(region.id, "annotation covers no pixel of its image")

    def add_box(
        self, concept: str, id: int | str, box: Box, crowd: bool = False, difficult: bool = False
    ) -> None:
        mask = masks.from_box(box, self.size)
        self.add(Region(concept, id, mask, crowd, from_box=True, box=box, difficult=difficult))

    def add_rotated_box(
        self,
        concept: str,
        id: int | str,
        box: Box,
        degrees: float,
        crowd: bool = False,
        difficult: bool = False,
    ) -> None:
        """`box` turned clockwise about its centre, which is what CVAT's `rotation` means."""
        if degrees % 180 == 0:
            self.add_box(concept, id, box, crowd, difficult)
        else:
            mask = shapes.from_polygons([shapes.rotated(shapes.corners(box), degrees)], self.size)
            self.add(Region(concept, id, mask, crowd, difficult=difficult))

    def add_class(self, *concepts: str) -> None:
        """The whole image is the object, so it has one class."""
        if len(set(concepts)) != 1:
            raise Unusable("image with several classes" if concepts else "image without a class")
        self._regions.append(Region(concepts[0], 0, masks.from_box((0, 0, *self.size[::-1]), self.size)))

    def join(self, groups: Iterable[Collection[int | str]]) -> None:
        """Makes the regions with each group's ids one object, which keeps the first one's id."""
        by_id = {region.id: region for region in self._regions}
        for group in groups:
            if len(parts := [by_id[id] for id in group if id in by_id]) > 1:
                for part in parts[1:]:
                    del by_id[part.id]
                mask, from_box = (
                    masks.union(part.mask for part in parts),
                    all(part.from_box for part in parts),
                )
                by_id[parts[0].id] = replace(parts[0], mask=mask, from_box=from_box, box=None)
        self._regions = list(by_id.values())

    def note(self, remark: str) -> None:
        self.tally.add(remark, self.name)

    def skip(self, id: object, reason: str, detail: str = "") -> None:
        Unusable(reason, detail).count(self.tally, f"{self.name} #{id}")

    def polygons(self, id: object, outlines: Iterable[Any]) -> Rle | None:
        """The mask of an annotation's polygons, or None if none of them has three points."""
        parts = []
        for outline in map(shapes.points, outlines):
            if len(outline) >= 3:
                parts.append(outline)
            else:
                self.skip(id, "polygon with fewer than three points")
        return shapes.from_polygons(parts, self.size) if parts else None

    def finish(self) -> LabelledImage:
        path = Path(os.path.abspath(self.path))  # noqa: PTH100 (resolve would follow links)
        if not is_file(path):
            path = self.path.resolve()
        if any("\ud800" <= letter <= "\udfff" for letter in f"{self.name}{path}"):
            raise Unusable("file name is not valid UTF-8", "rename the file")
        regions = sorted(self._regions, key=lambda each: (isinstance(each.id, str), each.id, each.concept))
        void = masks.union(self._void) if self._void else None
        name = unicodedata.normalize("NFC", self.name)
        return LabelledImage(
            name,
            path,
            file_digest(path),
            self.size,
            tuple(regions),
            self.upright,
            void,
            self.id,
            self.split,
            self.origin,
        )


def scanner(
    items: Iterable[tuple[str, T]], draw: Callable[[str, T, Tally], Canvas], notes: Tally | None = None
) -> Callable[[Tally], Iterator[LabelledImage]]:
    """A `Dataset.scan` that draws each named item in turn. `notes` is what was counted on opening."""

    def scan(tally: Tally) -> Iterator[LabelledImage]:
        tally.extend(notes or Tally())
        seen = set()
        for name, item in items:
            try:
                image = draw(name, item, tally).finish()
                if image.name in seen:
                    raise Unusable("second set of labels for one image", image.name)
            except Unusable as fault:
                fault.count(tally, name)
            else:
                seen.add(image.name)
                yield image

    return scan
