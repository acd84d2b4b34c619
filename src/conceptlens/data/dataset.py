"""What every label format is read into."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypedDict

from conceptlens.errors import ConceptLensError

Box = tuple[float, float, float, float]  # x0, y0, x1, y1 in pixels
# What a region is: one object; all pixels of a class in a semantic mask; or a whole image, which has a class.
LabelKind = Literal["objects", "semantic", "classes"]
# What the numbers in masks stand for: class ids, the objects of one class, or only object and background.
MaskValues = Literal["classes", "objects", "binary"]


class Rle(TypedDict):
    """A mask in COCO's compressed run-length form, as pycocotools takes it."""

    size: list[int]
    counts: bytes


@dataclass(frozen=True, slots=True)
class Region:
    """One annotation. `id` is the label file's own, or the annotation's place in its image's file."""

    concept: str
    id: int | str
    mask: Rle
    crowd: bool = False
    from_box: bool = False  # a detection label without a mask, whose box serves as one
    box: Box | None = None  # as the label file states it, if it does
    difficult: bool = False  # PASCAL VOC's flag: a model that does not find the object has not missed it


@dataclass(frozen=True, slots=True)
class Origin:
    """Where an image's labels are written down, so that they can be corrected there."""

    path: Path  # the label file, or the class's folder
    name: str = ""  # of the image, in a file that lists several
    split: str | None = None  # as that file writes it


@dataclass(frozen=True, slots=True)
class LabelledImage:
    """An image file and its regions. The pixels are not decoded: `read_image(path, upright)` does that."""

    name: str
    path: Path
    digest: str
    size: tuple[int, int]  # height, width, of the image as the labels see it and of every mask
    regions: tuple[Region, ...]
    upright: bool = True  # whether the labels refer to the image after its EXIF rotation
    void: Rle | None = None
    id: int | str | None = None
    split: str | None = None  # train, val, test, trainval, minival or dev, where the layout shows one
    origin: Origin | None = field(default=None, compare=False)


@dataclass
class Tally:
    """What was skipped or read in a special way: for each reason, the names of the items."""

    items: dict[str, list[str]] = field(default_factory=dict)

    def add(self, reason: str, name: str) -> None:
        self.items.setdefault(reason, []).append(name.encode(errors="backslashreplace").decode())

    def extend(self, other: "Tally") -> None:
        for reason, names in other.items.items():
            self.items.setdefault(reason, []).extend(names)

    def lines(self, shown: int = 3) -> list[str]:
        return [
            f"{len(names)} × {reason}: {', '.join(names[:shown])}{', …' if len(names) > shown else ''}"
            for reason, names in self.items.items()
        ]


@dataclass(frozen=True)
class Dataset:
    """Opened labels. `scan` reads the images' files one at a time, and counts in the tally what it skips.

    `categories` maps the ids that the label files use, such as a mask's pixel values or YOLO's class numbers,
    to their concepts. Predictions are paired with concepts through it. Ids that no class list names are added
    as the scan meets them, so it is complete only after a scan. In a mask, a class with a name such as
    `background` or `void` is listed too, though no region has it. Classes without ids, such as class folders,
    are numbered in the order of their names, as torchvision numbers them.
    """

    format: str
    scan: Callable[[Tally], Iterator[LabelledImage]]
    length: int | None
    source: Path | None = None
    categories: dict[int | str, str] = field(default_factory=dict)  # id in the label file → concept
    supercategories: dict[str, str] = field(default_factory=dict)  # concept → its supercategory
    kind: LabelKind = "objects"


@dataclass(frozen=True)
class Request:
    """What the user says about a data set, beside its path."""

    images: Path | None = None
    split: str | None = None
    boxes: bool = False
    class_names: Path | Sequence[str] | Mapping[int, str] | None = None
    mask_values: MaskValues | None = None
    spool: Path | None = None
    home: Path | None = None  # the folder that the user gave, where a label file was found in it


class Unusable(ConceptLensError):
    """A fault that costs one image or annotation. A scan counts it under `reason` and goes on."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail

    def __str__(self) -> str:
        return f"{self.reason[0].upper()}{self.reason[1:]}{self.detail and ': '}{self.detail}."

    def count(self, tally: Tally, name: str) -> None:
        tally.add(f"skipped, {self.reason}", f"{name} ({self.detail})" if self.detail else name)
