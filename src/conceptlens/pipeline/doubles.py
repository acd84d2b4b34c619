"""Finds regions that two concepts share: labelled twice, or one object on another."""

import numpy as np
import pandas as pd
from pycocotools import mask as coco

from conceptlens.store.folder import StudyFolder

SAME_MASK = 0.8
SAME_BOX = 0.9  # a rider's box and the horse's overlap far more than their masks do
BOXES_MEET = 0.5  # of the smaller box


def labelled_twice(folder: StudyFolder) -> pd.DataFrame:
    """A line for each pair of annotations, most alike first."""
    regions = _regions(folder)
    pairs = _meeting(regions, SAME_MASK)
    first, second = (regions.iloc[side].reset_index(drop=True) for side in pairs.T)
    masks = [
        [{"size": [each.height, each.width], "counts": each.mask} for each in side.itertuples()]
        for side in (first, second)
    ]
    table = pd.DataFrame(
        {
            "row": first["row"],
            "other_row": second["row"],
            "concept": first["concept"],
            "other": second["concept"],
            "annotation_id": first["annotation_id"],
            "other_annotation_id": second["annotation_id"],
            "iou": np.array([coco.iou([one], [two], [0])[0, 0] for one, two in zip(*masks, strict=True)]),
        }
    )
    same = table["iou"] >= np.where(first["from_box"] | second["from_box"], SAME_BOX, SAME_MASK)
    return table[same].sort_values("iou", ascending=False, kind="stable", ignore_index=True)


def touching(folder: StudyFolder) -> np.ndarray:
    """m × 2 rows: samples of different concepts in one image, with two objects whose boxes largely meet."""
    regions = _regions(folder)
    return np.unique(regions["row"].to_numpy()[_meeting(regions[~regions["crowd"]], 0)], axis=0)


def _regions(folder: StudyFolder) -> pd.DataFrame:
    rows = pd.Index(folder.samples["key"]).get_indexer(folder.regions["key"])
    regions = folder.regions.assign(row=rows)[rows >= 0]
    return regions.sort_values(["image", "area"], kind="stable", ignore_index=True)


def _meeting(regions: pd.DataFrame, area_ratio: float) -> np.ndarray:
    """Pairs of index labels. Regions are sorted by image and area, so each is compared with the next few."""
    images, concepts = (pd.factorize(regions[column])[0] for column in ("image", "concept"))
    areas, boxes = regions["area"].to_numpy(), np.reshape(regions["box"].tolist(), (-1, 2, 2)).astype(float)
    sizes = (boxes[:, 1] - boxes[:, 0]).prod(1)
    pairs, found = np.arange(len(regions))[:, None].repeat(2, 1), [np.empty((0, 2), int)]
    while len(pairs := pairs[pairs[:, 1] + 1 < len(regions)] + [0, 1]):
        first, second = pairs.T
        pairs = pairs[(images[first] == images[second]) & (areas[first] >= area_ratio * areas[second])]
        mixed = pairs[concepts[pairs[:, 0]] != concepts[pairs[:, 1]]]
        shared = np.maximum(boxes[mixed, 1].min(1) - boxes[mixed, 0].max(1), 0).prod(1)
        found.append(mixed[shared >= BOXES_MEET * sizes[mixed].min(1)])
    return regions.index.to_numpy()[np.concatenate(found)]
