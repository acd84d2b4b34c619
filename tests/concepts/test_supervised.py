import numpy as np
import pytest
from sklearn.linear_model import Ridge

from conceptlens.concepts.supervised import NEGATIVE, held_out_auroc, train_cavs


def examples(strength=3):
    rng, labels = np.random.default_rng(0), np.arange(300) % 3
    return rng.normal(5, 1, (300, 8)) + strength * np.eye(8)[labels], labels


def test_a_cav_is_the_normal_of_a_ridge_classifier():
    features, labels = examples()
    normals = Ridge(alpha=len(features) * features.var(0).mean()).fit(features, np.eye(3)[labels]).coef_
    expected = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    assert train_cavs(features, labels) == pytest.approx(expected, abs=1e-6)


def test_against_negatives_a_cav_keeps_what_concepts_share():
    features, labels = examples()
    features[labels < 2, 7] += 3
    assert train_cavs(features, np.where(labels == 2, NEGATIVE, labels))[:, 7].min() > 0.2
    assert abs(train_cavs(features[labels < 2], labels[labels < 2])[:, 7]).max() < 0.15


def test_the_auroc_is_held_out():
    assert held_out_auroc(*examples()).min() > 0.98
    noise = np.random.default_rng(0).normal(size=(120, 300))
    assert held_out_auroc(noise, np.arange(120) % 2) == pytest.approx(0.5, abs=0.15)
