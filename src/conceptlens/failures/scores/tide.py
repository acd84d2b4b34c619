"""The six kinds of detection error of Bolya et al. (2020, "TIDE"), and the AP that each one costs.

A detection that finds no object is of the first kind that fits:

    location     IoU from 0.1 to 0.5 with the object of its class that it overlaps most
    class        IoU of 0.5 or more with an object of another class
    duplicate    IoU of 0.5 or more with an object of its class, which a surer detection has found
    both         IoU of 0.1 or more with an object of another class
    background   none of these

An object that is not found is a miss, unless mending an error of class or location would find it. A kind's
cost is the gain in AP at IoU 0.5 from mending all errors of that kind and no others.
"""

import numpy as np
import pandas as pd

from conceptlens.failures.scores.matching import MIN_IOU
from conceptlens.failures.scores.precision import precision_by_class

KINDS = ("class", "location", "both", "duplicate", "background", "miss")
BACKGROUND_IOU = 0.1


def classify(pairs: pd.DataFrame, detections: int) -> pd.DataFrame:
    """For each detection, were it wrong: its `kind`, the `label` that it is wrong about or −1, and the `iou`.

    `pairs` are the overlaps with single objects from `BACKGROUND_IOU` on, and `same` marks those in a class.
    """
    closest = pairs.sort_values("iou", ascending=False, kind="stable").drop_duplicates(["detection", "same"])
    same, close = closest["same"], closest["iou"] >= MIN_IOU
    in_order = ["location", "class", "duplicate", "both"]
    rank = np.select([same & ~close, ~same & close, same], [0, 1, 2], 3)
    first = closest.assign(rank=rank).sort_values("rank", kind="stable").drop_duplicates("detection")
    first = first.set_index("detection").reindex(range(detections))
    return pd.DataFrame(
        {
            "kind": first["rank"]
            .map(dict(enumerate(in_order)))
            .astype(object)
            .where(first["rank"].notna(), "background"),
            "label": first["label"].fillna(-1).astype(int),
            "iou": first["iou"].astype(float),
        }
    ).reset_index(drop=True)


def costs(
    errors: pd.DataFrame, classes: np.ndarray, hits: np.ndarray, claims: np.ndarray, label_classes: np.ndarray
) -> dict[str, float]:
    """`errors` (from `classify`), `classes`, `hits` and `claims` have an entry a detection, surest first.

    `label_classes` has one for each label, and −1 for those that are no single objects.
    """
    kinds, targets = np.where(hits == 1, "", errors["kind"].to_numpy()), errors["label"].to_numpy()
    objects = np.bincount(label_classes[label_classes >= 0])
    unfound = label_classes >= 0
    unfound[claims[hits == 1]] = False
    # Of the errors that could be mended into finding one object, the surest is; the others are deleted.
    mendable = np.flatnonzero(np.isin(kinds, ["class", "location"]) & unfound[targets])
    reached, first = np.unique(targets[mendable], return_index=True)
    mended = mendable[first]
    unfound[reached] = False

    def mean_ap(classes: np.ndarray, hits: np.ndarray, objects: np.ndarray) -> float:
        by_class = precision_by_class(classes, hits[:, None], objects)[:, 0]
        # A class whose objects were all misses is left with its false detections, or else with nothing.
        only_wrong = np.bincount(classes[(hits == 0) & (classes >= 0)], minlength=len(objects)) > 0
        judged = (objects > 0) | only_wrong
        return float(np.nan_to_num(by_class[judged]).mean()) if judged.any() else 1.0

    after = {
        "miss": mean_ap(classes, hits, objects - np.bincount(label_classes[unfound], minlength=len(objects)))
    }
    for kind in KINDS[:-1]:
        new_classes, new_hits = classes.copy(), np.where(kinds == kind, -1, hits)
        rows = mended[kinds[mended] == kind]
        new_classes[rows], new_hits[rows] = label_classes[targets[rows]], 1
        after[kind] = mean_ap(new_classes, new_hits, objects)
    before = mean_ap(classes, hits, objects)
    return {kind: max(after[kind] - before, 0.0) for kind in KINDS}
