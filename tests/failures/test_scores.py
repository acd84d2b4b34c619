"""The scores against pycocotools, scikit-learn and cases worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from judging import NAMES, SIZE, blocks, box_region, class_truth, mask_truth, truth_of
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn.metrics import accuracy_score, confusion_matrix, jaccard_score, recall_score

from conceptlens.data import masks
from conceptlens.data.dataset import Region
from conceptlens.errors import ConceptLensError
from conceptlens.failures.evaluation import BACKGROUND, BOX
from conceptlens.failures.predicted import PredictedBoxes, PredictedClasses, PredictedMasks
from conceptlens.failures.scores import evaluate
from conceptlens.failures.scores.weighted import scorer

IDS = {name: id for id, name in NAMES.items()}


def judged_boxes(truth, detections, min_score=None):
    """Each detection is an image, a concept, a score, and x, y, width and height."""
    rows = [(image, name, score, x, y, x + w, y + h) for image, name, score, x, y, w, h in detections]
    table = pd.DataFrame(rows, columns=["image", "concept", "score", *BOX])
    images = frozenset(truth.images["image"])
    return evaluate(truth, PredictedBoxes(table=table, images=images, concepts=truth.concepts), min_score)


def crowded_scene(seed):
    """Overlapping objects, crowds, an empty image, equal scores, and over 100 detections of one class."""
    random, images, detections = np.random.default_rng(seed), {}, []
    for number in range(12):
        name, regions = f"{('train', 'val')[number % 2]}/{number}.png", []
        for place in range(number and random.integers(1, 9)):
            concept, box = random.choice(list(IDS)[:3]), random.integers([0, 0, 15, 15], [40, 30, 50, 50])
            regions.append(box_region(str(concept), place, *box.tolist(), crowd=random.random() < 0.1))
            for _ in range(random.integers(4)):
                called = concept if random.random() < 0.8 else random.choice(list(IDS))
                detections.append(
                    (name, str(called), random.integers(10) / 10, *box + random.integers(-4, 5, 4))
                )
        for _ in range(130 if number == 3 else 2):
            detections.append((name, "car", random.integers(10) / 10, *random.integers(10, 50, 4)))
        images[name] = regions
    return truth_of(images, ids=random.permutation(12).tolist()), detections


def pycocotools(truth, detections, images):
    ids, labels = truth.images.set_index("image")["image_id"].to_dict(), COCO()
    labels.dataset = {
        "images": [{"id": id} for id in ids.values()],
        "categories": [{"id": id} for id in NAMES],
        "annotations": [
            {"id": row.Index + 1, "image_id": ids[row.image], "category_id": IDS[row.concept], "area": 1}
            | {"bbox": [row.x0, row.y0, row.x1 - row.x0, row.y1 - row.y0], "iscrowd": row.crowd}
            for row in truth.regions.itertuples()
        ],
    }
    labels.createIndex()
    results = [
        {"image_id": ids[image], "category_id": IDS[name], "score": score, "bbox": list(map(float, box))}
        for image, name, score, *box in detections
    ]
    evaluation = COCOeval(labels, labels.loadRes(results), "bbox")
    evaluation.params.imgIds = [ids[image] for image in images]
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    return evaluation


@pytest.mark.parametrize("seed", range(4))
def test_ap_is_that_of_pycocotools_also_by_concept_and_by_split(seed):
    truth, detections = crowded_scene(seed)
    ours, theirs = judged_boxes(truth, detections), pycocotools(truth, detections, truth.images["image"])
    assert [ours.value, ours.ap50] == pytest.approx(theirs.stats[:2], abs=1e-9)
    by_class = dict(zip(IDS, theirs.eval["precision"][..., 0, -1].mean((0, 1)), strict=True))
    assert by_class.pop("person") == -1
    assert ours.concepts.set_index("concept")["value"].to_dict() == pytest.approx(by_class)
    for split in ours.splits:
        images = truth.images.loc[truth.images["split"] == split.split, "image"]
        assert split.value == pytest.approx(pycocotools(truth, detections, images).stats[0])
    assert len(ours.splits) == 2


@pytest.mark.parametrize("seed", range(3))
def test_the_tables_of_a_detector_agree_with_each_other(seed):
    found = judged_boxes(*crowded_scene(seed))
    objects, false, kinds = found.objects, found.false_detections, found.kinds.set_index("kind")["count"]
    assert (objects["missed"] == objects["error"].notna()).all()
    assert (
        found.confusions["count"].sum()
        == found.concepts["confused"].sum()
        == (objects["error"] == "class").sum()
    )
    assert kinds.drop("miss").sum() == len(false) and (false["score"] >= found.min_score).all()
    sure = found.detections["score"] >= found.min_score
    assert (found.hits[sure, 0] == 1).sum() == found.concepts["found"].sum()


CARS = [box_region("car", place, 30 * place, 0, 20, 20) for place in range(2)]
DOG = box_region("dog", 2, 0, 50, 20, 20)
FIRST_CAR, SECOND_CAR = ("car", 0.8, 0, 0, 20, 20), ("car", 0.6, 30, 0, 20, 20)
HALF = 51 / 101  # the AP of finding one of two objects, with no false detection before it


@pytest.mark.parametrize(
    ("kind", "cars", "car_ap"),
    [
        ("miss", [FIRST_CAR], HALF),
        ("class", [FIRST_CAR, ("dog", 0.6, 30, 0, 20, 20)], HALF),
        ("location", [FIRST_CAR, ("car", 0.6, 40, 0, 20, 20)], HALF),
        ("duplicate", [FIRST_CAR, SECOND_CAR, ("car", 0.7, 1, 0, 20, 20)], HALF + (1 - HALF) * 2 / 3),
        ("background", [FIRST_CAR, SECOND_CAR, ("car", 0.9, 90, 60, 20, 20)], 2 / 3),
        ("both", [FIRST_CAR, SECOND_CAR, ("car", 0.9, 10, 50, 20, 20)], 2 / 3),
    ],
)
def test_a_lone_error_costs_all_the_ap_that_is_missing(kind, cars, car_ap):
    detections = [("a", *each) for each in [*cars, ("dog", 0.9, 0, 50, 20, 20)]]
    found = judged_boxes(truth_of({"a": [*CARS, DOG]}), detections, min_score=0)
    kinds = found.kinds.set_index("kind")
    assert found.ap50 == pytest.approx((car_ap + 1) / 2)
    assert kinds["cost"].to_dict() == pytest.approx(dict.fromkeys(kinds.index, 0) | {kind: 1 - found.ap50})
    assert kinds["count"].to_dict() == dict.fromkeys(kinds.index, 0) | {kind: 1}


def test_each_object_carries_the_prediction_behind_its_outcome():
    regions = [box_region("car", place, 25 * place, 0, 20, 20) for place in range(5)]
    detections = [("car", 0.9, 0, 0, 20, 20), ("bus", 0.8, 25, 0, 20, 20), ("car", 0.7, 50, 0, 20, 5)]
    detections += [("car", 0.2, 75, 0, 20, 20)]
    objects = judged_boxes(truth_of({"a": regions}), [("a", *each) for each in detections], 0.5).objects
    assert objects["outcome"].tolist() == ["found", "confused", "missed", "missed", "missed"]
    assert objects["error"].tolist()[1:] == ["class", "location", "miss", "miss"]
    assert objects["taken_for"].dropna().to_dict() == {1: "bus"}
    np.testing.assert_allclose(objects["score"], [0.9, 0.8, 0.7, 0.2, np.nan])
    np.testing.assert_allclose(objects["iou"], [1, 1, 0.25, 1, np.nan])
    np.testing.assert_allclose(objects["predicted_y1"], [20, 20, 5, 20, np.nan])


def test_a_detection_that_another_object_explains_is_no_confusion():
    rider = [box_region("person", 0, 0, 0, 20, 40), box_region("dog", 1, 0, 0, 20, 30)]
    twice = [("a", "person", score, 0, 0, 20, 40) for score in (0.9, 0.8)]
    found = judged_boxes(truth_of({"a": rider}), twice, 0)
    assert found.objects["outcome"].tolist() == ["found", "missed"] and found.confusions.empty


def test_crowds_and_difficult_objects_are_neither_missed_nor_falsely_detected():
    crowd, hard = (
        box_region("car", 1, 50, 0, 70, 40, crowd=True),
        box_region("car", 2, 0, 50, 9, 9, difficult=True),
    )
    detections = [("a", "car", 0.9, 60, 5, 9, 9), ("a", "car", 0.9, 0, 50, 9, 9), ("a", *FIRST_CAR)]
    found = judged_boxes(truth_of({"a": [CARS[0], crowd, hard], "b": [hard]}), detections, 0)
    assert found.value == 1 and len(found.objects) == 1 and found.false_detections.empty
    with pytest.raises(ConceptLensError, match="crowd regions"):
        judged_boxes(truth_of({"a": [crowd]}), detections)


def test_images_without_labels_hold_false_detections_unless_their_whole_split_has_none():
    truth = truth_of({"train/a": CARS[:1], "train/b": [], "val/c": []})
    found = judged_boxes(truth, [(image, *FIRST_CAR) for image in truth.images["image"]])
    assert found.false_detections["image"].tolist() == ["train/b"] and "`val`" in found.notes[-1]


def test_the_default_threshold_has_the_best_f1():
    truth, detections = crowded_scene(5)

    def f1(found):
        right = (~found.objects["missed"]).sum()
        return 2 * right / (right + len(found.false_detections) + len(found.objects))

    assert f1(judged_boxes(truth, detections)) == max(
        f1(judged_boxes(truth, detections, n / 10)) for n in range(10)
    )


def test_a_perfect_detector_of_many_objects_is_perfect_and_one_that_finds_nothing_is_not():
    boxes = [(6 * (place % 20), 6 * (place // 20), 5, 5) for place in range(240)]
    truth = truth_of({"a": [box_region("car", place, *box) for place, box in enumerate(boxes)]})
    found = judged_boxes(truth, [("a", "car", 0.5, *box) for box in boxes])
    assert found.value == 1 and not found.kinds["cost"].any() and "maxDets" in found.notes[-1]
    nothing = judged_boxes(truth, [])
    assert (
        nothing.value == 0 and (nothing.objects["error"] == "miss").all() and nothing.false_detections.empty
    )


def test_accuracy_recall_and_confusions_are_those_of_scikit_learn():
    random, names = np.random.default_rng(0), sorted(IDS)
    labels = random.choice(names, 200, p=[0.5, 0.3, 0.15, 0.05])
    answers = np.where(random.random(200) < 0.4, random.choice(names, 200), labels)
    truth = class_truth({f"{place}.png": str(name) for place, name in enumerate(labels)})
    table = pd.DataFrame({"image": truth.images["image"], "concept": answers, "score": 0.5})[::-1]
    found = evaluate(
        truth, PredictedClasses(table=table, images=frozenset(table["image"]), concepts=truth.concepts)
    )
    assert found.value == accuracy_score(labels, answers)
    recalls = found.concepts.set_index("concept")["value"]
    np.testing.assert_allclose(recalls[names], recall_score(labels, answers, average=None))
    assert recalls.is_monotonic_increasing
    matrix = pd.DataFrame(confusion_matrix(labels, answers), names, names)
    for line in found.confusions.itertuples():
        assert (line.count, line.total) == (
            matrix.at[line.concept, line.taken_for],
            matrix.loc[line.concept].sum(),
        )
    weights = random.integers(3, size=200)
    assert scorer(found)(weights)[0] == pytest.approx(accuracy_score(labels, answers, sample_weight=weights))


def judged_masks(truth, maps, names):
    concepts = truth.concepts & set(names.values())
    return evaluate(
        truth, PredictedMasks(read=maps.get, names=names, images=frozenset(maps), concepts=concepts)
    )


@pytest.mark.parametrize("first", [0, 1], ids=["with a background", "without"])
def test_iou_is_that_of_scikit_learn_over_all_pixels_but_the_void(first):
    labels, answers = blocks(0, range(first, 5))
    names = dict(list(({0: BACKGROUND} | NAMES).items())[first:])
    found = judged_masks(mask_truth(labels, NAMES), answers, names)
    true, predicted = np.stack(list(labels.values())), np.stack(list(answers.values()))
    judged = true != 255
    expected = jaccard_score(true[judged], predicted[judged], average=None)
    np.testing.assert_allclose(found.concepts.set_index("concept")["value"][list(names.values())], expected)
    assert found.value == pytest.approx(expected.mean())
    line = found.confusions.set_index(["concept", "taken_for"]).loc["car", "dog"]
    assert line.tolist() == [((true == 2) & (predicted == 3)).sum(), (true == 2).sum()]

    car = found.objects.query("concept == 'car'").iloc[0]
    assert car["iou"] == pytest.approx(jaccard_score(true[0][judged[0]] == 2, predicted[0][judged[0]] == 2))
    alone = jaccard_score(true[0][judged[0]], predicted[0][judged[0]], average="macro")
    assert scorer(found)(np.eye(6)[0])[0] == pytest.approx(alone)


def test_a_segmenter_on_labelled_objects():
    """The model also knows `sofa`, which nobody labelled, and does not know `dog`."""
    shapes = [
        ("car", (0, 0, 32, 32)),
        ("car", (64, 0, 96, 32)),
        ("bus", (0, 64, 32, 96)),
        ("dog", (64, 64, 96, 96)),
    ]
    truth = truth_of(
        {"a": [Region(name, id, masks.from_box(box, SIZE)) for id, (name, box) in enumerate(shapes)]}
    )
    quarter_size = np.zeros((24, 32), np.uint8)
    quarter_size[:8, :8], quarter_size[:8, 12:], quarter_size[16:, 16:24] = 1, 3, 1
    found = judged_masks(truth, {"a": quarter_size}, {0: BACKGROUND, 1: "car", 2: "bus", 3: "sofa"})
    assert found.objects["outcome"].tolist() == ["found", "confused", "missed"]
    assert found.objects["taken_for"].dropna().tolist() == ["sofa"]
    assert found.concepts.set_index("concept")["value"].to_dict() == {"bus": 0, "car": 0.5, BACKGROUND: 8 / 9}
    assert "`dog`" in found.notes[-1]
