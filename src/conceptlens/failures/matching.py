"""Which labelled objects a detector finds, misses or takes for something else.

Labels and detections are tables with a plain range index and the columns `image`, `concept`, `x`, `y`,
`width` and `height` (pixels). Labels also have `crowd`, and detections `score`.
"""

import io
from contextlib import redirect_stdout
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

BOX = ["x", "y", "width", "height"]
MIN_IOU = 0.5


@dataclass(frozen=True)
class Matches:
    """The arrays are aligned with the labels. A crowd region is never missed."""

    missed: np.ndarray
    taken_for: np.ndarray  # the other concept that is detected in a missed object's place, or None
    min_score: float


def touching(labels: pd.DataFrame, detections: pd.DataFrame) -> pd.DataFrame:
    """The pairs whose boxes overlap enough to match, whatever their concepts; the highest score first."""
    label_boxes, boxes = labels[BOX].to_numpy(float), detections[BOX].to_numpy(float)
    crowd = labels["crowd"].to_numpy(np.uint8)
    in_image = detections.groupby("image").indices
    found, ious = [np.empty((2, 0), int)], [np.empty(0)]
    for image, rows in labels.groupby("image").indices.items():
        if (near := in_image.get(image)) is not None:
            iou = np.asarray(coco_mask.iou(boxes[near], label_boxes[rows], crowd[rows]))
            i, j = np.nonzero(iou >= MIN_IOU)
            found.append(np.stack([rows[j], near[i]]))
            ious.append(iou[i, j])
    label, detection = np.concatenate(found, axis=1)
    pairs = pd.DataFrame(
        {
            "label": label,
            "detection": detection,
            "labelled": labels["concept"].to_numpy()[label],
            "detected": detections["concept"].to_numpy()[detection],
            "crowd": crowd[label].astype(bool),
            "iou": np.concatenate(ious),
            "score": detections["score"].to_numpy(float)[detection],
        }
    )
    return pairs.sort_values("score", ascending=False, kind="stable")


def match(
    labels: pd.DataFrame, detections: pd.DataFrame, pairs: pd.DataFrame, min_score: float | None = None
) -> Matches:
    """Matches as COCO's evaluation does at IoU 0.5. Without `min_score`, takes the one with the best F1.

    DetectionTable claim objects in order of score, so one pass gives the matches at every threshold.
    """
    candidates = np.unique(pairs.loc[pairs["labelled"] == pairs["detected"], "detection"])
    claimed = np.full(len(detections), -1)
    claimed[candidates] = _claims(labels, detections.iloc[candidates])
    crowd, scores = labels["crowd"].to_numpy(bool), detections["score"].to_numpy(float)
    ignored = (claimed >= 0) & crowd[claimed] | ~detections["concept"].isin(labels["concept"]).to_numpy()
    if min_score is None:
        min_score = _best_f1_score(scores[~ignored], claimed[~ignored] >= 0, int((~crowd).sum()))

    missed = ~crowd
    missed[claimed[(claimed >= 0) & (scores >= min_score)]] = False
    wrong = pairs[
        missed[pairs["label"]]
        & (claimed[pairs["detection"]] < 0)
        & (pairs["labelled"] != pairs["detected"])
        & (pairs["score"] >= min_score)
    ].drop_duplicates("label")
    taken_for = np.full(len(labels), None)
    taken_for[wrong["label"]] = wrong["detected"]
    return Matches(missed, taken_for, min_score)


def _best_f1_score(scores: np.ndarray, hit: np.ndarray, objects: int) -> float:
    if not hit.any():
        return float(scores.min()) if len(scores) else 0.0
    levels, level = np.unique(-scores, return_inverse=True)
    f1 = 2 * np.bincount(level, hit).cumsum() / (np.bincount(level).cumsum() + objects)
    return float(-levels[f1.argmax()])


def _claims(labels: pd.DataFrame, detections: pd.DataFrame) -> np.ndarray:
    """The row of the label that pycocotools gives each detection, or -1.

    COCOeval visits every image once for every category. Each (image, concept) that has a detection is
    therefore passed as an image of its own, all in one category.
    """
    claims = np.full(len(detections), -1)
    if detections.empty:
        return claims
    detected = pd.MultiIndex.from_frame(detections[["image", "concept"]])
    groups = detected.unique()
    labelled = pd.MultiIndex.from_frame(labels[["image", "concept"]])
    with redirect_stdout(io.StringIO()):
        evaluation = COCOeval(
            _as_coco(labels, groups.get_indexer(labelled), iscrowd=labels["crowd"]),
            _as_coco(detections, groups.get_indexer(detected), score=detections["score"]),
            "bbox",
        )
        evaluation.params.iouThrs = np.array([MIN_IOU])
        evaluation.params.areaRng = [[0, np.inf]]
        evaluation.params.maxDets = [len(detections)]
        evaluation.evaluate()
    for result in evaluation.evalImgs:
        claims[np.array(result["dtIds"]) - 1] = result["dtMatches"][0] - 1
    return claims


def _as_coco(table: pd.DataFrame, group: np.ndarray, **extra: pd.Series) -> COCO:
    """Ids start at 1, because COCOeval reads the id 0 as "no match"."""
    rows = np.flatnonzero(group >= 0)
    ((field, column),) = extra.items()
    boxes, values = table[BOX].to_numpy(float)[rows].tolist(), column.to_numpy()[rows].tolist()
    coco = COCO()
    coco.dataset = {
        "images": [{"id": each} for each in np.unique(group[rows]).tolist()],
        "categories": [{"id": 1}],
        "annotations": [
            {"id": row + 1, "image_id": image, "category_id": 1, "bbox": box, "area": 1, field: value}
            for row, image, box, value in zip(rows.tolist(), group[rows].tolist(), boxes, values, strict=True)
        ],
    }
    coco.createIndex()
    return coco
