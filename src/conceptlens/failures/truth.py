"""The labels that predictions are judged against, as two tables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from conceptlens.analysis.study_groups import groups_of
from conceptlens.data import masks
from conceptlens.data.canvas import BACKGROUND, VOID
from conceptlens.data.dataset import Dataset, LabelKind, LabelledImage, Tally
from conceptlens.data.id_maps import role
from conceptlens.data.image_file import AS_STORED, ImageFile
from conceptlens.data.intensity import PixelFormat
from conceptlens.failures.evaluation import BOX
from conceptlens.store.folder import StudyFolder

IMAGE_COLUMNS = ["image", "image_id", "file", "height", "width", "split", "group", "void"]
REGION_COLUMNS = ["key", "image", "concept", "annotation_id", "area", "box", "mask"]
REGION_FLAGS = ["crowd", "difficult", "from_box"]
BOX_SLACK = 16  # pixels by which any box may differ from its mask's


@dataclass(frozen=True, eq=False)
class Truth:
    """Labels. Masks are the `counts` of run-length codes.

    Attributes:
        images: `IMAGE_COLUMNS`, for all images, also those without labels. `file` is an `ImageFile`.
        regions: `REGION_COLUMNS` and `REGION_FLAGS`, with `x0`, `y0`, `x1` and `y1` in place of `box`.
            `box_replaced` marks the boxes that were taken from a mask which contradicts the stated one.
        categories: The label files' ids, with their concepts.
        only: The concepts that the user limited the study to.
    """

    kind: LabelKind
    images: pd.DataFrame
    regions: pd.DataFrame
    categories: Mapping[int | str, str] = field(default_factory=dict)
    only: frozenset[str] | None = None

    @cached_property
    def labelled(self) -> frozenset[str]:
        """The concepts that have a region."""
        return frozenset(self.regions["concept"].unique())

    @cached_property
    def concepts(self) -> frozenset[str]:
        """The concepts that were labelled wherever they appear, even if that is nowhere."""
        listed = {name for name in self.categories.values() if role(name) not in (BACKGROUND, VOID)}
        return self.labelled | (listed if self.only is None else listed & self.only)

    def within(self, images: frozenset[str]) -> "Truth":
        """The labels of these images only."""
        kept = (table[table["image"].isin(images)] for table in (self.images, self.regions))
        some_images, some_regions = (table.reset_index(drop=True) for table in kept)
        return replace(self, images=some_images, regions=some_regions)


def of_study(folder: StudyFolder, group_by: str | None = None) -> Truth:
    files = list(map(folder.image_file, folder.images.itertuples()))
    images = folder.images.assign(file=files, group=groups_of(folder, group_by).group)
    data = folder.data
    return _truth(data.kind, images, folder.regions, dict(map(tuple, data.categories)), data.concepts)


def of_dataset(dataset: Dataset) -> Truth:
    images = list(dataset.scan(Tally()))  # this completes the categories
    return of_images(dataset.kind, images, dataset.categories)


def of_images(
    kind: LabelKind,
    labelled: Iterable[LabelledImage],
    categories: Mapping[int | str, str],
    only: Sequence[str] | None = None,
    pixel_format: PixelFormat = AS_STORED,
) -> Truth:
    """Labels that no study holds yet. Their regions have no `key`, and each image is its own group."""
    images, regions = [], []
    for group, image in enumerate(labelled):
        void = image.void and image.void["counts"]
        file = ImageFile(image.path, image.digest, image.size, image.upright, pixel_format)
        images.append((image.name, image.id, file, *image.size, image.split, group, void))
        for each in image.regions:
            if only is None or each.concept in only:
                area = masks.area(each.mask) / (image.size[0] * image.size[1])
                shape = (area, each.box or masks.box(each.mask), each.mask["counts"])
                flags = (each.crowd, each.difficult, each.from_box)
                regions.append((None, image.name, each.concept, each.id, *shape, *flags))
    return _truth(
        kind,
        pd.DataFrame(images, columns=IMAGE_COLUMNS),
        pd.DataFrame(regions, columns=[*REGION_COLUMNS, *REGION_FLAGS]),
        categories,
        only,
    )


def _truth(
    kind: LabelKind,
    images: pd.DataFrame,
    regions: pd.DataFrame,
    categories: Mapping[int | str, str],
    only: Sequence[str] | None,
) -> Truth:
    images = images[IMAGE_COLUMNS].reset_index(drop=True)
    regions = regions[[*REGION_COLUMNS, *REGION_FLAGS]].reset_index(drop=True)
    boxes, replaced = _boxes(images, regions)
    regions = regions.drop(columns="box").assign(**dict(zip(BOX, boxes.T, strict=True)))
    return Truth(
        kind,
        images,
        regions.assign(box_replaced=replaced),
        dict(categories),
        None if only is None else frozenset(only),
    )


def _boxes(images: pd.DataFrame, regions: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The label file's own boxes, as COCO's evaluation takes them, unless they contradict their masks.

    Also returns which ones do: some converters write corners or centres into `bbox`.
    """
    boxes = np.array(regions["box"].tolist(), float).reshape(-1, 4)
    replaced = np.zeros(len(regions), bool)
    rows = np.flatnonzero(~regions["from_box"].to_numpy(bool))
    if len(rows):
        masked = regions.iloc[rows]
        sizes = images.set_index("image").loc[masked["image"], ["height", "width"]].to_numpy().tolist()
        rles = [{"size": size, "counts": runs} for size, runs in zip(sizes, masked["mask"], strict=True)]
        of_mask = masks.coco.toBbox(rles)
        apart = np.abs(with_sizes(boxes[rows]) - of_mask)
        wrong = (apart > np.maximum(np.tile(of_mask[:, 2:], 2) / 2, BOX_SLACK)).any(1)
        boxes[rows[wrong]], replaced[rows[wrong]] = with_corners(of_mask[wrong]), True
    return boxes, replaced


def with_sizes(boxes: np.ndarray) -> np.ndarray:
    """x0, y0, x1, y1 → x, y, width, height."""
    return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])


def with_corners(boxes: np.ndarray) -> np.ndarray:
    """x, y, width, height → x0, y0, x1, y1."""
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
