"""Planted failures stand out of an evaluation, and random ones do not."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from judging import NAMES, blocks, class_truth, mask_truth

from conceptlens.failures import summary
from conceptlens.failures.predicted import PredictedClasses, PredictedMasks
from conceptlens.failures.scores import evaluate

CLASSES = np.array(list("abcde"))
LABELS = np.tile(CLASSES, 60)
IN_TRAIN = np.arange(300) < 150
TRUTH = class_truth({f"{('val', 'train')[n < 150]}/{n}.png": str(name) for n, name in enumerate(LABELS)})


def judged(answers, truth=TRUTH):
    table = pd.DataFrame({"image": truth.images["image"], "concept": answers, "score": 0.5})
    return evaluate(
        truth, PredictedClasses(table=table, images=frozenset(table["image"]), concepts=truth.concepts)
    )


def with_random_errors(seed, rate=0.2, copies=1):
    random = np.random.default_rng(seed)
    shape = (60 // copies, 5)
    shift = np.where(random.random(shape) < rate, random.integers(1, 5, shape), 0).repeat(copies, 0).ravel()
    return CLASSES[(np.arange(300) + shift) % 5]


def stands_out(evaluation):
    pairs = summary.real_confusions(evaluation)
    return bool(summary.failing_concepts(evaluation) or len(pairs) or summary.training_lead(evaluation))


@pytest.mark.parametrize("copies", [1, 5])
def test_random_errors_rarely_stand_out_also_among_copies(copies):
    groups = np.arange(300) // (5 * copies) * 5 + np.arange(300) % 5
    truth = replace(TRUTH, images=TRUTH.images.assign(group=groups))
    assert sum(stands_out(judged(with_random_errors(seed, copies=copies), truth)) for seed in range(20)) <= 2


def test_a_planted_confusion_stands_out_with_its_objects():
    answers = with_random_errors(0, 0.1)
    answers[np.flatnonzero(LABELS == "b")[::2]] = "d"
    found = judged(answers)
    count = ((LABELS == "b") & (answers == "d")).sum()
    assert summary.failing_concepts(found) == ["b"]
    assert summary.real_confusions(found).to_numpy().tolist() == [["b", "d", count, 60]]
    assert len(summary.confused_objects(found, "b", "d")) == count


def test_training_images_show_in_a_lead_a_split_or_a_perfect_score():
    training, other = summary.training_lead(judged(np.where(IN_TRAIN, LABELS, with_random_errors(0))))
    assert (training.split, training.value, other.split) == ("train", 1, "val")
    perfect = judged(LABELS)
    assert not (summary.all_from_training(perfect) or summary.too_good_for_new_images(perfect))
    assert summary.all_from_training(
        judged(LABELS, replace(TRUTH, images=TRUTH.images.assign(split="train")))
    )
    assert summary.too_good_for_new_images(
        judged(LABELS, replace(TRUTH, images=TRUTH.images.assign(split=None)))
    )


def test_a_segmenter_that_is_blind_to_a_concept():
    labels, answers = blocks(0, list(NAMES), images=12, wrong=0.05)
    answers = {image: np.where(ids == 4, 1, ids) for image, ids in answers.items()}
    truth = mask_truth(labels, NAMES)
    found = evaluate(
        truth,
        PredictedMasks(read=answers.get, names=NAMES, images=frozenset(answers), concepts=truth.concepts),
    )
    assert summary.failing_concepts(found)[0] == "person"
    assert summary.real_confusions(found)[["concept", "taken_for"]].to_numpy().tolist() == [["person", "bus"]]
