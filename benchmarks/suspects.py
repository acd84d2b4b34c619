"""How well `suspects` finds faults planted in COCO's boxes, beside cleanlab on the same predictions.

Of the annotations, 4% are dropped, 4% get another class of the same supercategory, and 4% are moved by 0.35
of their size. Another 4% are added where no object is labelled. The val2017 images are scored, which DETR was
not trained on. The figure is average precision over single annotations. Real faults count against all.

    python suspects.py [SEEDS [SEEDS_WITHOUT_PREDICTIONS [SEEDS_WITH_ENCODER]]]

It needs cleanlab, and DETR's predictions from `trained_models.py`.
"""

import sys
import time

import numpy as np
import pandas as pd
from cleanlab.object_detection import rank
from common import WORK, study, table

import conceptlens as cl
from conceptlens.audit import boxes as geometry
from conceptlens.audit import cells
from conceptlens.audit.labels import StudyLabels
from conceptlens.audit.objects import check_objects
from conceptlens.audit.result import Suspects, ranked
from conceptlens.audit.second_opinion import with_second_opinion
from conceptlens.failures.study import predictions_of
from conceptlens.naming.encoder import Encoder
from conceptlens.store.image_arrays import ImageArrays

SEEDS, SEEDS_WITHOUT, SEEDS_WITH_ENCODER = [*map(int, sys.argv[1:]), 10, 10, 10][:3]
RATE, MOVE = 0.04, 0.35
KINDS = ("class", "box", "missing", "spurious")
THRESHOLDS = (0.3, 0.5, 0.8, 0.95, 0.99)  # of cleanlab, on a prediction's score

opened = cl.open_study(study("dino"))
folder, original = opened.folder, opened.folder.regions
predicted = predictions_of(folder, {"predictions": WORK / "trained" / "detr_val_results.json"})
scored = sorted(set(predicted.table["image"]) & set(original["image"]))
kept = ImageArrays(folder.path, cells.NAME)
files = [folder.image_file(line) for line in folder.images.itertuples()]


def plant(seed: int) -> pd.DataFrame:
    """The annotations with each one's `fault`. The dropped ones are still among them."""
    rng, families = np.random.default_rng(seed), folder.data.supercategories
    names, lines = sorted(set(original["concept"])), []
    for line in original.to_dict("records"):
        draw, extent = rng.random() / RATE, np.array([line["width"], line["height"]] * 2)
        relatives = [n for n in names if families[n] == families[line["concept"]] and n != line["concept"]]
        change = {"fault": ""}
        if line["crowd"]:
            pass
        elif draw < 1:
            change = {"fault": "missing"}
        elif draw < 2 and relatives:
            change = {"fault": "class", "concept": str(rng.choice(relatives))}
        elif 2 <= draw < 3:
            angle = rng.uniform(0, 2 * np.pi)
            step = MOVE * np.array([np.cos(angle), np.sin(angle), 0, 0])
            change = {"fault": "box", "box": geometry.stepped(line["box"] / extent, step) * extent}
        lines.append(line | change | {"was": line["concept"], "was_at": line["box"]})
        if rng.random() < RATE:
            lines += stray(line, extent, len(lines), rng)
    return pd.DataFrame(lines)


def stray(beside: dict, extent: np.ndarray, number: int, rng) -> list[dict]:
    """A box with the class and size of some annotation, in the same image as `beside`, and on no label."""
    labelled = np.stack(original["box"][original["image"] == beside["image"]]) / extent
    for _ in range(50):
        like = original.iloc[rng.integers(len(original))]
        sides = geometry.sides(like["box"] / ([like["width"], like["height"]] * 2))
        box = geometry.around(sides / 2 + rng.random(2) * (1 - sides), sides)
        if geometry.iou(box[None], labelled).max() < 0.1:
            new = {"concept": like["concept"], "box": box * extent, "annotation_id": -number}
            return [beside | new | {"fault": "spurious", "crowd": False, "row": 0}]
    return []


def average_precision(scores, hits, total: int) -> float:
    hits = np.asarray(hits, bool)[np.argsort(-np.asarray(scores), kind="stable")]
    return float((np.cumsum(hits) / np.arange(1, len(hits) + 1))[hits].sum() / total)


def of_labels(planted: pd.DataFrame, kind: str, scores: dict) -> float:
    """`scores` are by annotation id. A label without one is not found."""
    here = planted[planted["image"].isin(scored)].sample(frac=1, random_state=0)
    listed = here[here["annotation_id"].isin(scores)]
    return average_precision(
        listed["annotation_id"].map(scores), listed["fault"] == kind, sum(here["fault"] == kind)
    )


def of_proposals(planted: pd.DataFrame, proposals: list[tuple]) -> float:
    """Each is a score, an image, a concept and a box. It needs the concept and IoU 0.5."""
    dropped = list(planted[planted["image"].isin(scored) & (planted["fault"] == "missing")].itertuples())
    proposals = sorted((each for each in proposals if each[1] in scored), key=lambda each: -each[0])
    total, hits = len(dropped), []
    for _, image, concept, box in proposals:
        same = [at for at, each in enumerate(dropped) if (each.image, each.concept) == (image, concept)]
        met = [at for at in same if geometry.iou(np.array([box]), dropped[at].box[None])[0, 0] >= 0.5]
        hits.append(bool(met))
        if met:
            del dropped[met[0]]
    return average_precision([each[0] for each in proposals], hits, total)


def of_images(planted: pd.DataFrame, scores: dict) -> float:
    """Cleanlab's own measure: the average precision of finding the images with any fault."""
    faulty = set(planted["image"][planted["fault"] != ""])
    hits = [image in faulty for image in scored]
    return average_precision([scores.get(image, 0) for image in scored], hits, sum(hits))


def measures(planted: pd.DataFrame, found: Suspects) -> dict:
    result, by_id = {}, planted.set_index("annotation_id")
    for kind in KINDS:
        lines = [each for each in found.select(kind) if each.cause == "object"]
        if kind == "missing":
            result[kind] = of_proposals(planted, [(e.score, e.image, e.concept, e.box) for e in lines])
        else:
            result[kind] = of_labels(planted, kind, {e.annotation_ids[0]: e.score for e in lines})
    result["images"] = of_images(planted, {each.image: each.score for each in reversed(found.items)})
    likely = [(e, by_id.loc[e.annotation_ids[0]]) for e in found.items if e.likely and e.annotation_ids]
    mended = [
        each.suggested == line["was"]
        if each.kind == "class"
        else geometry.iou(np.array([each.box]), line["was_at"][None])[0, 0] >= 0.5
        for each, line in likely
        if each.kind == line["fault"] != "spurious"
    ]
    return result | {
        "likely labels": float(len(likely)),
        "of them planted": np.mean([line["fault"] != "" for _, line in likely]),
        "right proposal": np.mean(mended),
    }


def ours(planted: pd.DataFrame, predictions) -> tuple[StudyLabels, Suspects]:
    """The kept cells do not depend on the labels, so the planted ones need no fit."""
    folder.regions = planted[planted["fault"] != "missing"].reset_index(drop=True)
    labels = StudyLabels(opened.spaces)
    found = check_objects(labels, lambda image: cells.restored(kept.get(files[image])), predictions)
    return labels, Suspects(ranked(found))


def cleanlab(planted: pd.DataFrame) -> dict:
    """Each measure at each threshold. Its scores are of quality, so they are turned round."""
    names = sorted(set(original["concept"]))
    given = planted[(planted["fault"] != "missing") & ~planted["crowd"]]
    by_image = [given[given["image"] == image] for image in scored]
    detections = [predicted.table[predicted.table["image"] == image] for image in scored]
    labels, predictions = [], []
    for own, found in zip(by_image, detections, strict=True):
        classes = np.array([names.index(name) for name in own["concept"]], int)
        labels.append({"bboxes": np.reshape(own["box"].tolist(), (-1, 4)), "labels": classes})
        values, concepts = found[["x0", "y0", "x1", "y1", "score"]].to_numpy(), found["concept"].to_numpy()
        predictions.append(np.array([None] * len(names)))
        for at, name in enumerate(names):
            predictions[-1][at] = values[concepts == name]
    shared = {"auxiliary_inputs": rank._get_valid_inputs_for_compute_scores(rank.ALPHA, labels, predictions)}
    ids = np.concatenate([own["annotation_id"] for own in by_image])
    boxes = [
        (image, name, row[:4])
        for image, by_class in zip(scored, predictions, strict=True)
        for name, rows in zip(names, by_class, strict=True)
        for row in rows
    ]
    result = {}
    for threshold in THRESHOLDS:
        swaps = rank.compute_swap_box_scores(high_probability_threshold=threshold, **shared)
        places = rank.compute_badloc_box_scores(low_probability_threshold=threshold, **shared)
        for kind, quality in (("class", swaps), ("box", places)):
            result[kind, threshold] = of_labels(
                planted, kind, dict(zip(ids, -np.concatenate(quality), strict=True))
            )
        quality = np.concatenate(
            rank.compute_overlooked_box_scores(high_probability_threshold=threshold, **shared)
        )
        proposals = [(-value, *box) for value, box in zip(quality, boxes, strict=True) if not np.isnan(value)]
        result["missing", threshold] = of_proposals(planted, proposals)
    quality = rank.get_label_quality_scores(labels, predictions, verbose=False)
    return result | {("images", 0): of_images(planted, dict(zip(scored, -quality, strict=True)))}


runs, rival, encoder = {}, [], Encoder()
for seed in range(SEEDS):
    planted, start = plant(seed), time.process_time()
    labels, found = ours(planted, predicted)
    methods = {"layers and predictions": found}
    if seed < SEEDS_WITH_ENCODER:
        methods["with the encoder"] = with_second_opinion(labels, found, encoder)
    if seed < SEEDS_WITHOUT:
        methods["layers alone"] = ours(planted, None)[1]
    for name, each in methods.items():
        runs.setdefault(name, []).append(measures(planted, each))
        print(seed, name, pd.Series(runs[name][-1]).round(3).to_dict(), file=sys.stderr, flush=True)
    rival.append(cleanlab(planted))
    print(seed, f"{time.process_time() - start:.0f} CPU seconds", file=sys.stderr, flush=True)
best = pd.DataFrame(rival).mean().groupby(lambda key: key[0]).max().to_dict()
rows = [{"method": name, "seeds": len(each), **pd.DataFrame(each).mean()} for name, each in runs.items()]
table([*rows, {"method": "cleanlab, best threshold", "seeds": SEEDS, **best}])
