"""`compare` on predictions, and when it refuses a verdict."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from browser import browser, open_page  # noqa: F401
from detectors import planted_study, results
from judging import blocks, class_truth, mask_truth
from scipy import stats

from conceptlens.api.compare import compare
from conceptlens.failures.choice import remember
from conceptlens.failures.compare.paired import Subset, compare_evaluations
from conceptlens.failures.compare.predictions import evaluate_both
from conceptlens.failures.predicted import PredictedClasses, PredictedMasks

CLASSES = np.repeat([f"class {number:02}" for number in range(12)], 50)
TRUTH = class_truth({f"{number}.png": name for number, name in enumerate(CLASSES)})


def classified(wrong_a, wrong_b, truth=TRUTH, subsets=()):
    def predicted(wrong):
        table = truth.regions[["image"]].assign(
            concept=np.where(wrong, "other", truth.regions["concept"]), score=1.0
        )
        return PredictedClasses(table=table, images=frozenset(table["image"]), concepts=truth.concepts)

    return compare_evaluations(*evaluate_both(truth, predicted(wrong_a), predicted(wrong_b)), subsets, 0.02)


def worse(table):
    return table.loc[table["verdict"] == "worse", "concept"].dropna().unique().tolist()


@pytest.fixture
def detector(tmp_path):
    """A study with a detector's results. Studies of one size differ in nothing else but their `seed`."""
    numbers = itertools.count()

    def make(predict=None, images=60, seed=0):
        folder, _ = planted_study(tmp_path / str(next(numbers)), seed, images, split=())
        if predict:
            remember(folder.path, {"predictions": predict(folder)})
        return folder.path

    return make


def test_a_fall_of_one_class_is_caught_among_the_usual_flips():
    rng = np.random.default_rng(0)
    wrong_a, wrong_b = (rng.random(600) < 0.04 for _ in "ab")
    wrong_b[np.flatnonzero(~wrong_a & ~wrong_b)[:10]] = True
    table = classified(wrong_a, wrong_b)
    assert worse(table) == ["class 00"]
    score = table.iloc[0]
    assert (score["a"], score["b"]) == pytest.approx((1 - wrong_a.mean(), 1 - wrong_b.mean()))
    assert (score["lost"], score["gained"]) == ((wrong_b & ~wrong_a).sum(), (wrong_a & ~wrong_b).sum())
    paired_t = stats.ttest_rel(1.0 - wrong_b, 1.0 - wrong_a).confidence_interval()
    assert (score["low"], score["high"]) == pytest.approx(paired_t, abs=0.005)


def test_copies_do_not_make_equal_models_differ():
    """30 photographs are saved 20 times each, and each model is wrong on some of them at random."""
    copies = replace(TRUTH, images=TRUTH.images.assign(group=np.arange(600) % 30))
    verdicts = []
    for rng in map(np.random.default_rng, range(20)):
        wrong_a, wrong_b = (np.tile(rng.random(30) < 0.3, 20) for _ in "ab")
        verdicts.append(classified(wrong_a, wrong_b, copies)["verdict"].eq("worse").any())
    assert sum(verdicts) <= 2


def test_a_slice_can_be_worse_unless_its_choice_explains_that():
    right, inside = np.zeros(600, bool), np.arange(0, 600, 25)
    subsets = [Subset("dark", inside), Subset("by B's vectors", inside, ruled_out="worse")]
    table = classified(right, np.isin(np.arange(600), inside[::2]), subsets=subsets)
    assert table.dropna(subset="slice")["verdict"].fillna("none").tolist() == ["worse", "none"]


def test_a_segmenter_that_is_blind_to_a_class_is_worse_in_it():
    names = {0: "road", 1: "sky", 2: "pedestrian"}
    labels, guessed = blocks(0, [0, 0, 0, 1, 1, 1, 2], images=20)
    truth = mask_truth(labels, names)
    a, b = (
        PredictedMasks(read=read, names=names, images=frozenset(labels), concepts=truth.concepts)
        for read in (guessed.get, lambda image: guessed[image] % 2)
    )
    before, after = evaluate_both(truth, a, b)
    table = compare_evaluations(before, after, [], 0.02).set_index(["concept", "measure"])
    assert table.iloc[0][["a", "b", "verdict"]].tolist() == [before.value, after.value, "worse"]
    assert table.loc[("pedestrian", "IoU"), ["b", "verdict"]].tolist() == [0, "worse"]
    assert pd.isna(table.loc[("sky", "IoU"), "verdict"])


def test_predictions_decide_and_the_page_shows_what_was_lost(detector, cli, open_page):  # noqa: F811
    def missing(concept):
        return lambda folder: results(
            folder, ((folder.regions["concept"] == concept) & (folder.regions["image_id"] < 30)).to_numpy()
        )

    a, b = detector(missing("bus")), detector(missing("dog"))
    outcome = cli("compare", a, b, "--fail-on-regression", "--json")
    found = json.loads(outcome.out)
    assert (outcome.code, found["basis"], found["passed"]) == (1, "predictions", False)
    assert (
        "worse than A in 1 concept (`dog`)" in found["summary"]
        and "better in 1 concept (`bus`)" in found["summary"]
    )
    assert "30 of 360 objects lost and 30 gained" in found["summary"]
    assert {(each["change"], each["concept"]) for each in found["flipped"]} == {
        ("lost", "dog"),
        ("gained", "bus"),
    }
    page = open_page(b / "compare.html")
    assert page.locator("#lost figcaption").all_inner_texts() == ["dog\nnow missed"] * 24
    assert page.locator("#predictions .tag.bad").count() == len(found["regressions"])


def test_other_scores_for_the_same_boxes_are_no_change(detector, cli):
    def scored(scale):
        def predict(folder):
            rng, entries = np.random.default_rng(0), results(folder)
            ghosts = [each | {"bbox": [100, 85, 20, 10]} for each in entries[::3]]
            return [each | {"score": scale * rng.random()} for each in entries + ghosts]

        return predict

    found = compare(detector(scored(1)), detector(scored(0.1)))
    assert found.passed and (found.predictions["change"].abs() < 0.02).all()


def test_without_a_basis_the_gate_exits_with_2(detector, cli):
    def gate(a, b, *more):
        return cli("compare", a, b, "--fail-on-regression", "--no-page", *more)

    few = gate(detector(results, images=8), detector(results, images=8))
    assert few.code == 2 and "only 8 independent groups" in few.err
    a, b = detector(results, images=20), detector(images=20, seed=1)
    unseen = gate(a, b)
    assert unseen.code == 2 and "B has no predictions" in unseen.err and "--layers" in unseen.err
    assert gate(a, b, "--layers", "layer").code == 0
    assert cli("compare", a, b, "--no-page").code == 0
    assert not compare(a, b).passed
