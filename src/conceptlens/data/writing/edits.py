"""Corrections to one image's labels, in terms that hold for every format."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from conceptlens.data import masks
from conceptlens.data.dataset import Box, LabelledImage, Region, Rle
from conceptlens.data.images import Size


def box_of(region: Region) -> Box:
    """The label file's own box, or else the mask's."""
    return region.box or masks.box(region.mask)


def clipped(box: Sequence[float], size: Size) -> Box:
    x0, y0, x1, y1 = np.clip(box, 0, np.tile(size[::-1], 2)).tolist()
    return x0, y0, x1, y1


def covers_a_pixel(box: Box, size: Size) -> bool:
    x0, y0, x1, y1 = clipped(box, size)
    return min(x1 - x0, y1 - y0) >= 1


def mapped(points: np.ndarray, old: Sequence[float], new: Sequence[float]) -> np.ndarray:
    """n × (x, y), moved and stretched as the box `old` is to become `new`."""
    (old_start, old_end), (new_start, new_end) = np.reshape(old, (2, 2)), np.reshape(new, (2, 2))
    return new_start + (points - old_start) * (new_end - new_start) / np.maximum(old_end - old_start, 1e-9)


def plain(value: float, digits: int = 2) -> int | float:
    """A coordinate as it is written: rounded, and without `.0`."""
    rounded = round(float(value), digits)
    return int(rounded) if rounded.is_integer() else rounded


@dataclass(frozen=True, slots=True)
class Change:
    """What becomes of one annotation. What is None stays as it is."""

    region: Region
    concept: str | None = None
    box: Box | None = None  # may reach beyond the image. An outline is moved and stretched into it
    shifted: bool = False  # the whole annotation was displaced, so its key points and parts move too
    removed: bool = False

    def points(self, points: np.ndarray, size: Size) -> np.ndarray:
        """Where the points of its outline go, within the image."""
        old = box_of(self.region)
        return mapped(points, old, self.box or old).clip(0, size[::-1])

    def mask(self, size: Size) -> Rle:
        if self.box is None:
            return self.region.mask
        if self.region.from_box:
            return masks.from_box(self.box, size)
        x0, y0, x1, y1 = own = masks.box(self.region.mask)
        start, end = np.rint(mapped(np.reshape(own, (2, 2)), box_of(self.region), self.box)).astype(int)
        patch = Image.fromarray(masks.decode(self.region.mask)[y0:y1, x0:x1])
        patch = patch.resize(tuple((end - start).clip(1, 2 * max(size)).tolist()), Image.Resampling.NEAREST)
        return masks.from_patch(np.asarray(patch), int(start[0]), int(start[1]), size)


@dataclass(frozen=True, slots=True)
class Addition:
    concept: str
    box: Box


@dataclass(frozen=True)
class Edits:
    image: LabelledImage
    changes: tuple[Change, ...] = ()
    additions: tuple[Addition, ...] = ()

    def applied(self) -> LabelledImage:
        """The corrected image. Added regions have the ids `new 1`, `new 2` and so on."""
        size, changes = self.image.size, {id(change.region): change for change in self.changes}
        regions = []
        for region in self.image.regions:
            if (change := changes.get(id(region))) is None:
                regions.append(region)
            elif not change.removed:
                box = clipped(change.box, size) if change.box else region.box
                concept = change.concept or region.concept
                regions.append(replace(region, concept=concept, mask=change.mask(size), box=box))
        for number, added in enumerate(self.additions, 1):
            mask = masks.from_box(added.box, size)
            regions.append(Region(added.concept, f"new {number}", mask, from_box=True, box=added.box))
        return replace(self.image, regions=tuple(regions))
