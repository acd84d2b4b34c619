"""How often does `compare` catch one concept's recall falling by 20 points, and how often is it wrong?

    python benchmarks/gate.py [classifiers] [detectors] [fifty]

A trial makes two models that are equally good: each gets a share of the objects right that the other gets
wrong. For a fall, B also loses ten more of one concept's 50 objects.
"""

import sys
from dataclasses import replace

import numpy as np
from common import COCO_IMAGES, table
from judging import class_truth

from conceptlens.data.formats import open_dataset
from conceptlens.failures.compare.paired import compare_evaluations
from conceptlens.failures.compare.predictions import evaluate_both
from conceptlens.failures.evaluation import BOX
from conceptlens.failures.predicted import PredictedClasses
from conceptlens.failures.readers import read_predictions
from conceptlens.failures.scores import evaluate
from conceptlens.failures.truth import of_dataset

OBJECTS, LOST, TOLERANCE = 50, 10, 0.02
CLASSIFIER_TRIALS, DETECTOR_TRIALS, FIFTY_TRIALS = 60, 30, 15


def worse(truth, a, b, seed):
    """The concepts that are called worse. The whole model's is NaN."""
    found = compare_evaluations(*evaluate_both(truth, a, b), [], TOLERANCE, seed)
    return set(found.loc[found["verdict"] == "worse", "concept"])


def classifier_trial(truth, flips, fall, seed):
    """`flips` is the share of the images that only one model gets right, each way. Classes differ in it."""
    rng, concepts = np.random.default_rng(seed), truth.regions["concept"]
    classes = concepts.factorize()[0]
    share = (flips * rng.uniform(0.3, 1.7, classes.max() + 1))[classes]
    draw = rng.random(len(classes))[truth.images["group"]]  # copies fare alike
    only_a, only_b, both = draw < share, draw > 1 - share, (draw > 0.45) & (draw < 0.55)
    if fall:
        count = rng.binomial(OBJECTS, share[0])
        only_a[:OBJECTS], only_b[:OBJECTS], both[:OBJECTS] = False, False, False
        only_a[:count], only_b[count : 2 * count + LOST] = True, True
    a, b = (
        PredictedClasses(
            table=truth.regions[["image"]].assign(concept=concepts.where(~(own | both), "other"), score=1.0),
            images=frozenset(truth.images["image"]),
            concepts=truth.concepts,
        )
        for own in (only_a, only_b)
    )
    found = worse(truth, a, b, seed)
    return concepts.iat[0] in found if fall else bool(found)


def classifiers():
    lines, seeds = [], range(CLASSIFIER_TRIALS)
    for classes, copies, flips in (
        (10, 1, 0),
        (10, 1, 0.02),
        (10, 1, 0.05),
        (10, 1, 0.1),
        (80, 1, 0.05),
        (6, 10, 0.1),
    ):
        truth = class_truth({f"{n}.png": f"class {n // OBJECTS:02}" for n in range(classes * OBJECTS)})
        truth = replace(truth, images=truth.images.assign(group=np.arange(classes * OBJECTS) // copies))
        line = {"Classes": classes, "Copies of each image": copies, "Flips each way": f"{flips:.0%}"}
        for title, fall in (("False alarms", False), ("Caught", True))[: 2 if copies == 1 else 1]:
            count = sum(classifier_trial(truth, flips, fall, seed + 1000 * len(lines)) for seed in seeds)
            line[title] = f"{count} of {len(seeds)}"
        lines.append(line)
    table(lines)


def detr_on_coco():
    from trained_models import coco_val, detr_results

    truth = of_dataset(open_dataset(coco_val(), images=COCO_IMAGES))
    detr = read_predictions(truth, detr_results())
    return truth, replace(detr, table=detr.table[detr.table["score"] > 0.2].reset_index(drop=True))


def variants(detr, rng):
    """The same detections twice, each with other noise on boxes and scores, and B's scores rescaled."""
    for power in (1, 2):
        boxes = detr.table[BOX].to_numpy()
        boxes = boxes + 0.02 * np.tile(boxes[:, 2:] - boxes[:, :2], 2) * rng.normal(size=boxes.shape)
        odds = detr.table["score"] / (1.0001 - detr.table["score"]) * np.exp(rng.normal(0, 0.5, len(boxes)))
        columns = dict(zip(BOX, boxes.T, strict=True))
        yield replace(detr, table=detr.table.assign(score=(odds / (1 + odds)) ** power, **columns))


def caught(truth, detr, concept, seed):
    rng = np.random.default_rng(seed)
    a, b = variants(detr, rng)
    objects = evaluate_both(truth, a, b)[1].objects
    objects = objects[objects["concept"] == concept]
    lost = objects[~objects["missed"]].sample(round(0.2 * len(objects)), random_state=rng)
    return concept in worse(truth, a, replace(b, table=b.table[~b.table["score"].isin(lost["score"])]), seed)


def detectors():
    """False alarms, and falls of the three concepts that are nearest to 50 objects."""
    (truth, detr), seeds = detr_on_coco(), range(DETECTOR_TRIALS)
    concepts = evaluate(truth, detr).concepts
    concepts = concepts[concepts["found"] >= 0.4 * concepts["objects"]]
    concepts = concepts.iloc[(concepts["objects"] - OBJECTS).abs().argsort()[:3]]
    alarms = sum(bool(worse(truth, *variants(detr, np.random.default_rng(seed)), seed)) for seed in seeds)
    count = sum(caught(truth, detr, concepts["concept"].iat[seed % 3], seed) for seed in seeds)
    names = ", ".join(f"{each.concept} ({each.objects})" for each in concepts.itertuples())
    table([{"Falls in": names, "Trials": len(seeds), "False alarms": alarms, "Caught": count}])


def fifty():
    """No concept has 50 objects. So 50 persons, from images with up to three, become a concept."""
    truth, detr = detr_on_coco()
    counts = truth.regions.query("concept == 'person' and not crowd")["image"].value_counts(sort=False)
    counts = counts[counts <= 3]
    counts = counts[counts.cumsum() <= OBJECTS]

    def renamed(lines):
        chosen = (lines["concept"] == "person") & lines["image"].isin(counts.index)
        return lines.assign(concept=lines["concept"].mask(chosen, "fifty"))

    truth = replace(truth, regions=renamed(truth.regions))
    detr = replace(detr, table=renamed(detr.table), concepts=detr.concepts | {"fifty"})
    count = sum(caught(truth, detr, "fifty", seed) for seed in range(FIFTY_TRIALS))
    table(
        [
            {
                "Falls in": f"{counts.sum()} persons in {len(counts)} images",
                "Trials": FIFTY_TRIALS,
                "Caught": count,
            }
        ]
    )


if __name__ == "__main__":
    for part in (classifiers, detectors, fifty):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
