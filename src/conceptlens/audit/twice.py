"""Finds regions that carry two labels."""

import numpy as np
import pandas as pd
from pycocotools import mask as coco

from conceptlens.analysis.contact import meeting
from conceptlens.store.folder import StudyFolder

SAME_MASK = 0.8
SAME_BOX = 0.9  # a rider's box and the horse's overlap far more than their masks do


def same_regions(regions: pd.DataFrame, same_concept: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """m × 2 positions of annotations that mark one region, most alike first, and their masks' IoU."""
    pairs = meeting(regions.assign(concept=range(len(regions))) if same_concept else regions)
    areas = regions["area"].to_numpy()[pairs]
    pairs = pairs[areas.min(1) >= SAME_MASK * areas.max(1)]
    masks = [
        [{"size": [each.height, each.width], "counts": each.mask} for each in regions.iloc[side].itertuples()]
        for side in pairs.T
    ]
    overlaps = np.array([coco.iou([one], [two], [0])[0, 0] for one, two in zip(*masks, strict=True)])
    same = overlaps >= np.where(regions["from_box"].to_numpy()[pairs].any(1), SAME_BOX, SAME_MASK)
    order = np.argsort(-overlaps[same], kind="stable")
    return pairs[same][order], overlaps[same][order]


def labelled_twice(folder: StudyFolder) -> pd.DataFrame:
    """A line for each pair of annotations with different concepts, most alike first."""
    regions = folder.regions[folder.regions["row"] >= 0]
    pairs, overlaps = same_regions(regions)
    first, second = (regions.iloc[side].reset_index(drop=True) for side in pairs.T)
    return pd.DataFrame(
        {
            "row": first["row"],
            "other_row": second["row"],
            "concept": first["concept"],
            "other": second["concept"],
            "annotation_id": first["annotation_id"],
            "other_annotation_id": second["annotation_id"],
            "iou": overlaps,
        }
    )
