"""Finds regions that two concepts share: labelled twice, or one object on another."""

import numpy as np
import pandas as pd
from pycocotools import mask as coco

from conceptlens.analysis.contact import meeting
from conceptlens.store.folder import StudyFolder

SAME_MASK = 0.8
SAME_BOX = 0.9  # a rider's box and the horse's overlap far more than their masks do


def labelled_twice(folder: StudyFolder) -> pd.DataFrame:
    """A line for each pair of annotations, most alike first."""
    regions = folder.regions[folder.regions["row"] >= 0]
    pairs = meeting(regions)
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
