"""Are the scores those of pycocotools, tidecv and scikit-learn? On three real models. Needs `tidecv`."""

import contextlib
import io
import json
import time

import numpy as np
import pandas as pd
import trained_models
from common import COCO_IMAGES, table
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn.metrics import accuracy_score, jaccard_score
from tidecv import TIDE, Data

from conceptlens.data.formats import open_dataset
from conceptlens.failures.readers import read_predictions
from conceptlens.failures.scores import evaluate
from conceptlens.failures.truth import of_dataset

TIDE_NAMES = {"class": "Cls", "location": "Loc", "both": "Both", "duplicate": "Dupe"}
TIDE_NAMES |= {"background": "Bkg", "miss": "Miss"}


def ours(dataset, predictions):
    """The evaluation, and the CPU seconds to read and judge the predictions."""
    truth, start = of_dataset(dataset), time.process_time()
    return evaluate(truth, read_predictions(truth, predictions)), time.process_time() - start


def tide_costs(labels, results):
    truth, found = Data("labels"), Data("results")
    for each in labels["annotations"]:
        add = truth.add_ignore_region if each["iscrowd"] else truth.add_ground_truth
        add(each["image_id"], each["category_id"], box=each["bbox"])
    for each in labels["images"]:
        truth.add_image(each["id"], each["file_name"])
    for each in results:
        found.add_detection(each["image_id"], each["category_id"], each["score"], box=each["bbox"])
    tide = TIDE()
    run = tide.evaluate(truth, found, mode=TIDE.BOX)
    return run.ap, tide.get_main_errors()["results"]


def detector():
    labels, results = trained_models.coco_val(), trained_models.detr_results()
    found, seconds = ours(open_dataset(labels, images=COCO_IMAGES), results)
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(labels)
        theirs = COCOeval(truth, truth.loadRes(str(results)), "bbox")
        theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    print(f"CPU time against pycocotools' own evaluation: {seconds / (time.process_time() - start):.2f}x\n")

    # All 80 classes have objects here. tidecv would count one without any as AP 0, and pycocotools would not.
    ap50, costs = tide_costs(json.loads(labels.read_text()), json.loads(results.read_text()))
    rows = [{"Points of AP at 0.5": "AP", "Ours": 100 * found.ap50, "tidecv": ap50}]
    for kind, cost in zip(found.kinds["kind"], found.kinds["cost"], strict=True):
        rows.append(
            {"Points of AP at 0.5": kind, "Ours": 100 * cost, "tidecv": float(costs[TIDE_NAMES[kind]])}
        )
    table(rows)
    return "DETR, AP", found.value, theirs.stats[0]


def segmenter():
    folder = trained_models.segmenter_masks()
    found, _ = ours(open_dataset(trained_models.CAMVID, split="val"), folder)
    files = sorted(folder.iterdir())
    true = np.stack([Image.open(trained_models.CAMVID / "masks" / "val" / file.name) for file in files])
    predicted, judged = np.stack([Image.open(file) for file in files]), true != trained_models.CLASSES
    return "Segmenter, mIoU", found.value, jaccard_score(true[judged], predicted[judged], average="macro")


def classifier():
    path = trained_models.classifier_csv()
    found, _ = ours(open_dataset(trained_models.trashnet_halves()), path)
    lines = pd.read_csv(path)
    return (
        "Classifier, accuracy",
        found.value,
        accuracy_score(lines["file"].str.split("/").str[1], lines["prediction"]),
    )


if __name__ == "__main__":
    scores = [detector(), segmenter(), classifier()]
    table([{"Score": name, "Ours": a, "Peer": b, "Difference": f"{abs(a - b):.1e}"} for name, a, b in scores])
