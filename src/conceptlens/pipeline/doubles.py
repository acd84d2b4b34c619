"""Finds regions that are annotated twice, as two different concepts."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from pycocotools import mask as coco

from conceptlens.store.folder import StudyFolder

SAME_MASK = 0.8
SAME_BOX = 0.9  # a rider's box and the horse's overlap far more than their masks do
BOXES_MEET = 0.5


def labelled_twice(folder: StudyFolder) -> pd.DataFrame:
    """A line for each pair of annotations, most alike first."""
    rows = pd.Index(folder.samples["key"]).get_indexer(folder.regions["key"])
    regions = folder.regions.assign(row=rows)[rows >= 0].sort_values(["image", "area"], kind="stable")
    pairs = np.sort(np.concatenate([np.empty((0, 2), int), *_candidates(regions)]))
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


def _candidates(regions: pd.DataFrame) -> Iterator[np.ndarray]:
    """With regions sorted by image and area, a region's double is among the next few."""
    images, concepts = (pd.factorize(regions[column])[0] for column in ("image", "concept"))
    areas, boxes = regions["area"].to_numpy(), np.reshape(regions["box"].tolist(), (-1, 2, 2)).astype(float)
    first = np.arange(len(regions))
    for step in range(1, len(regions)):
        first = first[first + step < len(regions)]
        first = first[
            (images[first] == images[first + step]) & (areas[first] >= SAME_MASK * areas[first + step])
        ]
        if not len(first):
            return
        one, two = boxes[first], boxes[first + step]
        shared = np.maximum(np.minimum(one[:, 1], two[:, 1]) - np.maximum(one[:, 0], two[:, 0]), 0).prod(1)
        smaller = np.minimum(np.diff(one, axis=1).prod((1, 2)), np.diff(two, axis=1).prod((1, 2)))
        found = first[(shared >= BOXES_MEET * smaller) & (concepts[first] != concepts[first + step])]
        yield np.column_stack([found, found + step])
