"""Finds objects of different concepts that lie on each other, as a tie does on a person."""

import numpy as np
import pandas as pd

from conceptlens.store.folder import StudyFolder

BOXES_MEET = 0.5  # of the smaller box


def touching(folder: StudyFolder) -> np.ndarray:
    """m × 2 rows: samples of different concepts in one image, with two objects whose boxes largely meet."""
    if folder.data.kind != "objects":  # the box of a class's pixels says nothing about where they are
        return np.empty((0, 2), int)
    regions = folder.regions[(folder.regions["row"] >= 0) & ~folder.regions["crowd"]]
    return np.unique(regions["row"].to_numpy()[meeting(regions)], axis=0)


def meeting(regions: pd.DataFrame) -> np.ndarray:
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
