"""Which labelled object each detection lies on, and which one COCO's evaluation gives it.

Labels and detections are tables with a plain range index, `image`, `concept` and a box. Labels also have
`crowd` and `difficult`, and detections `score`.
"""

import io
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from conceptlens.failures.evaluation import BOX
from conceptlens.failures.truth import with_sizes

MIN_IOU = 0.5
THRESHOLDS = 10  # COCO's: 0.5, 0.55 and so on to 0.95


def overlaps(labels: pd.DataFrame, detections: pd.DataFrame, min_iou: float = MIN_IOU) -> pd.DataFrame:
    """The pairs whose boxes overlap, whatever their concepts: the rows `label` and `detection`, and `iou`."""
    label_boxes, boxes = (with_sizes(table[BOX].to_numpy(float)) for table in (labels, detections))
    crowd = labels["crowd"].to_numpy(np.uint8)
    in_image = detections.groupby("image").indices
    found, ious = [np.empty((2, 0), int)], [np.empty(0)]
    for image, rows in labels.groupby("image").indices.items():
        if (near := in_image.get(image)) is not None:
            iou = np.asarray(coco_mask.iou(boxes[near], label_boxes[rows], crowd[rows]))
            i, j = np.nonzero(iou >= min_iou)
            found.append(np.stack([rows[j], near[i]]))
            ious.append(iou[i, j])
    label, detection = np.concatenate(found, axis=1)
    return pd.DataFrame({"label": label, "detection": detection, "iou": np.concatenate(ious)})


def surest_on_each_object(labels: pd.DataFrame, detections: pd.DataFrame) -> pd.DataFrame:
    """Of the `overlaps`, that with the highest score for each single object."""
    pairs = overlaps(labels, detections)
    pairs = pairs[~labels["crowd"].to_numpy(bool)[pairs["label"]]]
    by_score = np.argsort(-detections["score"].to_numpy()[pairs["detection"]], kind="stable")
    return pairs.iloc[by_score].drop_duplicates("label")


def match(labels: pd.DataFrame, detections: pd.DataFrame, pairs: pd.DataFrame) -> np.ndarray:
    """The label's row that pycocotools gives each detection at each IoU threshold, or −1.

    `pairs` are the overlaps within a concept. Detections claim objects in order of score, so this one pass
    gives the matches at every threshold on the score.

    COCOeval compares everything in an image with everything else, once for every category. To keep it
    linear, each cluster of overlapping boxes is passed as an image of its own, all in one category.
    """
    claims = np.full((len(detections), THRESHOLDS), -1)
    pairs = pairs[pairs["iou"] >= MIN_IOU]
    if pairs.empty:
        return claims
    nodes = len(labels) + len(detections)
    edges = (pairs["label"].to_numpy(), len(labels) + pairs["detection"].to_numpy())
    graph = sparse.coo_matrix((np.ones(len(pairs)), edges), (nodes, nodes))
    cluster = connected_components(graph, directed=False)[1]
    # An area outside the evaluated range is how COCOeval is told to ignore an object that is no crowd.
    truth = labels.assign(
        cluster=cluster[: len(labels)], iscrowd=labels["crowd"], area=np.where(labels["difficult"], -1, 1)
    )
    found = detections.assign(cluster=cluster[len(labels) :], area=1)
    with redirect_stdout(io.StringIO()):
        evaluation = COCOeval(
            _as_coco(truth.iloc[np.unique(pairs["label"])], "iscrowd"),
            _as_coco(found.iloc[np.unique(pairs["detection"])], "score"),
            "bbox",
        )
        evaluation.params.areaRng = [[0, np.inf]]
        evaluation.params.maxDets = [len(detections)]
        evaluation.evaluate()
    for result in evaluation.evalImgs:
        claims[np.array(result["dtIds"]) - 1] = result["dtMatches"].T - 1
    return claims


def _as_coco(table: pd.DataFrame, field: str) -> COCO:
    """Ids start at 1, because COCOeval reads the id 0 as "no match"."""
    boxes = with_sizes(table[BOX].to_numpy(float)).tolist()
    rows = zip(
        table.index.tolist(),
        boxes,
        *(table[name].tolist() for name in ("cluster", "area", field)),
        strict=True,
    )
    coco = COCO()
    coco.dataset = {
        "images": [{"id": each} for each in table["cluster"].unique().tolist()],
        "categories": [{"id": 1}],
        "annotations": [
            {"id": row + 1, "image_id": cluster, "category_id": 1, "bbox": box, "area": area, field: value}
            for row, box, cluster, area, value in rows
        ],
    }
    coco.createIndex()
    return coco
