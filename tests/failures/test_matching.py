import contextlib
import io

import numpy as np
import pandas as pd
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from conceptlens.failures.matching import BOX, match, touching


def labels_of(*lines):
    return pd.DataFrame(lines, columns=["image", "concept", *BOX, "crowd"])


def detections_of(*lines):
    return pd.DataFrame(lines, columns=["image", "concept", *BOX, "score"])


def matched(labels, detections, min_score=None):
    return match(labels, detections, touching(labels, detections), min_score)


def crowded_scenes(seed):
    """Boxes that overlap heavily, with crowds, tied scores, duplicates and wrong classes."""
    rng = np.random.default_rng(seed)
    boxes = np.hstack([rng.uniform(0, 20, (150, 2)), rng.uniform(15, 30, (150, 2))])
    labels = pd.DataFrame(boxes, columns=BOX).assign(
        image=rng.integers(0, 12, 150), concept=rng.integers(0, 3, 150), crowd=rng.random(150) < 0.08
    )
    detections = labels.sample(200, replace=True, random_state=seed, ignore_index=True)
    detections[BOX] += rng.normal(0, 2.5, (200, 4))
    detections.loc[rng.random(200) < 0.2, "concept"] = 1
    return labels, detections.assign(score=rng.integers(1, 10, 200) / 10)


def coco_evaluation(labels, detections):
    def entries(table):
        return [
            {
                "image_id": each.image,
                "category_id": each.concept,
                "bbox": [getattr(each, side) for side in BOX],
            }
            for each in table.itertuples()
        ]

    truth = COCO()
    truth.dataset = {
        "images": [{"id": id} for id in range(12)],
        "categories": [{"id": id} for id in range(3)],
        "annotations": [
            entry | {"id": row + 1, "iscrowd": int(labels["crowd"][row]), "area": 400}
            for row, entry in enumerate(entries(labels))
        ],
    }
    scored = [entry | {"score": s} for entry, s in zip(entries(detections), detections["score"], strict=True)]
    with contextlib.redirect_stdout(io.StringIO()):
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(scored), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
    return evaluation.eval


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("min_score", [0, 0.5])
def test_recall_is_that_of_pycocotools(seed, min_score):
    labels, detections = crowded_scenes(seed)
    found = labels.assign(found=~matched(labels, detections, min_score).missed)[~labels["crowd"]]
    expected = coco_evaluation(labels, detections[detections["score"] >= min_score])["recall"][0, :, 0, -1]
    assert found.groupby("concept")["found"].mean().tolist() == pytest.approx(expected)


def test_a_confusion_needs_a_detection_that_no_other_object_claims():
    labels = labels_of(
        ("a", "car", 0, 0, 10, 10, False),
        ("b", "horse", 0, 0, 10, 10, False),
        ("b", "rider", 1, 0, 10, 10, False),
        ("c", "car", 0, 0, 10, 10, False),
        ("d", "car", 0, 0, 10, 10, False),
    )
    detections = detections_of(
        ("a", "bus", 0, 0, 10, 10, 0.6),
        ("a", "van", 0, 0, 10, 10, 0.9),
        ("b", "horse", 0, 0, 10, 10, 0.9),
        ("c", "van", 0, 0, 10, 10, 0.2),
        ("d", "van", 0, 0, 10, 10, 0.9),
        ("d", "car", 0, 0, 10, 10, 0.6),
    )
    matches = matched(labels, detections, 0.5)
    assert matches.missed.tolist() == [True, False, True, True, False]
    assert matches.taken_for.tolist() == ["van", None, None, None, None]


def test_the_default_threshold_has_the_best_f1():
    labels = labels_of(*((image, "car", 0, 0, 10, 10, False) for image in range(4)))
    hits = [(image, "car", 0, 0, 10, 10, score) for image, score in enumerate([0.9, 0.4, 0.3, 0.05])]
    noise = [(0, "car", 50, 50, 10, 10, 0.1)] * 5
    matches = matched(labels, detections_of(*hits, *noise))
    assert matches.min_score == 0.3
    assert matches.missed.tolist() == [False, False, False, True]


def test_an_image_may_hold_more_than_a_hundred_objects():
    boxes = [(0, "cell", 20 * place, 0, 10, 10) for place in range(130)]
    labels, detections = (
        labels_of(*((*box, False) for box in boxes)),
        detections_of(*((*box, 1) for box in boxes)),
    )
    assert not matched(labels, detections).missed.any()
