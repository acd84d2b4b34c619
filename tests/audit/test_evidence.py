"""The label check's maths, on plain arrays, and the encoder's second opinion."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from synthetic import synthetic_study

import conceptlens as cl
from conceptlens.audit import boxes as geometry
from conceptlens.audit.calibration import Calibration
from conceptlens.audit.check import check_labels
from conceptlens.audit.labels import StudyLabels
from conceptlens.audit.second_opinion import with_second_opinion
from conceptlens.audit.vectors import VectorJudge
from conceptlens.naming.vocabulary import Words


def test_boxes():
    one, other = np.array([[0, 0, 0.4, 0.4]]), np.array([[0.2, 0, 0.8, 0.4]])
    assert_allclose(geometry.iou(one, other), [[0.25]])
    assert_allclose(geometry.inside(one, other), [[0.5]])
    assert_allclose(geometry.stepped(one, geometry.steps(one, other)), other, atol=1e-12)
    assert_allclose(geometry.coverage(other, (2, 2))[0], [[0.48, 0.48], [0, 0]], atol=1e-6)


def test_calibrated_probabilities_come_true():
    rng = np.random.default_rng(0)
    is_fault = rng.random(5000) < 0.05
    scores = rng.normal(size=5000) + 3 * is_fault
    probabilities = expit(Calibration.fit(scores, rng.normal(3, 1, 5000))(scores))
    assert probabilities.sum() == pytest.approx(is_fault.sum(), rel=0.25)
    assert is_fault[probabilities > 0.8].mean() > 0.8


@pytest.mark.parametrize("distance", [0, 1, 2, 4])
def test_nothing_is_probable_without_faults(distance):
    rng = np.random.default_rng(distance)
    scores = rng.normal(size=2000)
    assert expit(Calibration.fit(scores, rng.normal(distance, 1, 2000))(scores)).max() < 0.8


def clusters(count=400, apart=5):
    truth = np.arange(count) % 4
    return np.random.default_rng(0).normal(size=(count, 16)) + apart * np.eye(16)[truth], truth


def test_wrong_labels_among_distant_concepts_are_taken_for_swaps():
    (vectors, truth), folds = clusters(), np.arange(400) // 80
    wrong = np.arange(400) % 21 == 0
    labels = np.where(wrong, (truth + 1) % 4, truth)
    judge = VectorJudge.fit(vectors, labels, folds, np.arange(4))
    log_odds, suggested = judge(vectors, labels, folds)
    assert 0.02 < judge.models[0].rates[1] < 0.08  # the truth is 0.05, and the lowest allowed 0.0025
    assert (suggested[wrong] == truth[wrong]).all()
    assert np.mean((log_odds > 0) == wrong) > 0.99


def test_no_object_is_judged_by_a_fit_that_saw_its_group():
    """Twenty copies of one wrong label would otherwise vouch for each other."""
    (vectors, labels), folds = clusters(), np.arange(400) // 80
    vectors[:20], labels[:20] = vectors[0], 1
    log_odds, _ = VectorJudge.fit(vectors, labels, folds, np.arange(4))(vectors, labels, folds)
    assert (log_odds[:20] > 0).all()


def test_a_layer_that_tells_nothing_apart_gives_no_suspects(tmp_path):
    vectors, labels = clusters(120, apart=0)
    synthetic_study(tmp_path, vectors, [f"c{each}" for each in labels], pictures=2)
    found = cl.open_study(tmp_path).label_check()
    assert not found.items
    assert "does not tell the concepts apart" in found.notes[0]


@pytest.mark.parametrize(
    ("seen", "likely", "model_errors"), [("truth", True, 0), ("labels", False, 1), (None, True, 0)]
)
def test_the_encoder_counts_only_where_it_knows_the_concepts(tmp_path, seen, likely, model_errors):
    vectors, truth = clusters(120, apart=9)
    labels = np.append(1, truth[1:])
    synthetic_study(
        tmp_path, vectors, [f"c{each}" for each in labels], boxes=[(9, 9, 60, 60)] * 120, pictures=2
    )
    study = cl.open_study(tmp_path)
    answers = {"truth": truth, "labels": labels, None: np.ones(120, int)}[seen]
    by_content = dict(zip(study.folder.samples["digest"], answers, strict=True))
    encoder = SimpleNamespace(
        can_embed=lambda crops, tally: [True] * len(crops),
        crops=lambda crops: np.eye(4)[[by_content[crop.image.digest] for crop in crops]],
        words=lambda names: Words(names, np.eye(4)[[int(name[1]) for name in names]]),
    )
    found = with_second_opinion(StudyLabels(study.spaces), check_labels(study.spaces), encoder)
    first = found.items[0]
    assert (first.annotation_ids, first.likely, len(found.model_errors)) == ((1,), likely, model_errors)
    assert ("encoder" in first.evidence) == (seen == "truth")
