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
    pairs = _meeting(regions)
    areas = regions["area"].to_numpy()[pairs]
    pairs = pairs[areas.min(1) >= SAME_MASK * areas.max(1)]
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
    regions = regions[~regions["crowd"]]
    return np.unique(regions["row"].to_numpy()[_meeting(regions)], axis=0)


def _regions(folder: StudyFolder) -> pd.DataFrame:
    rows = pd.Index(folder.samples["key"]).get_indexer(folder.regions["key"])
    return folder.regions.assign(row=rows)[rows >= 0]


def _meeting(regions: pd.DataFrame) -> np.ndarray:
    """Pairs of positions. In a sweep from the left, each box meets only those that start before it ends."""
    images, concepts = (pd.factorize(regions[column])[0] for column in ("image", "concept"))
    boxes = np.reshape(regions["box"].tolist(), (-1, 2, 2)).astype(float)
    sizes, order = (boxes[:, 1] - boxes[:, 0]).prod(1), np.lexsort((boxes[:, 0, 0], images))
    steps: np.ndarray = np.arange(len(regions))[:, None].repeat(2, 1)
    found = [np.empty((0, 2), int)]
    while len(steps := steps[steps[:, 1] + 1 < len(regions)] + [0, 1]):
        first, second = order[steps].T
        steps = steps[(images[first] == images[second]) & (boxes[second, 0, 0] < boxes[first, 1, 0])]
        pairs = order[steps][np.not_equal(*concepts[order[steps].T])]
        shared = np.maximum(boxes[pairs, 1].min(1) - boxes[pairs, 0].max(1), 0).prod(1)
        found.append(pairs[shared >= BOXES_MEET * sizes[pairs].min(1)])
    return np.sort(np.concatenate(found))
