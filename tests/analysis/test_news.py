"""Which splits and look-alikes are news."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from conceptlens.analysis.metrics import candidates
from conceptlens.analysis.nuisance import explained_parts
from conceptlens.stats.indexing import related


def test_parts_that_differ_only_by_a_cause_are_joined():
    rng = np.random.default_rng(0)
    colour, side = np.divmod(parts := np.repeat(range(4), 20), 2)
    vectors = np.column_stack([5 * colour, 3 * side]) + rng.normal(0, 0.2, (80, 2))
    causes = {"size": [rng.random((80, 1))], "position": [side[:, None] + rng.normal(0, 0.1, (80, 2))]}
    joined, cause = explained_parts(vectors, parts, causes, np.arange(80))
    assert cause is None and np.array_equal(joined, colour)
    same, cause = explained_parts(vectors, side, causes, np.arange(80))
    assert cause == "position" and np.array_equal(same, side)


def test_splits_by_size_make_one_finding(make):
    large, labels = np.arange(120) % 2, np.repeat(range(3), 40)
    vectors = (
        9 * np.eye(16)[labels] + 8 * np.eye(16)[3 + large] + np.random.default_rng(0).normal(size=(120, 16))
    )
    corners = np.random.default_rng(1).integers(0, 30, (120, 2))
    centres, halves = corners + 32, (8 + 22 * large)[:, None]
    study = make(vectors, labels, boxes=np.hstack([centres - halves, centres + halves]))
    assert study.findings()["kind"].tolist() == ["size", "best layer"]
    assert sorted(study.findings()["concepts"][0]) == ["0", "1", "2"]
    assert set(study.sub_concepts()["cause"]) == {"size"}


@pytest.mark.parametrize(("tie", "alike"), [((20, 20, 40, 50), False), ((80, 20, 100, 50), True)])
def test_concepts_that_lie_on_each_other_do_not_look_alike(make, tie, alike):
    directions = np.eye(16)[np.repeat([0, 0, 1, 2], 40)]
    vectors = 9 * directions + np.random.default_rng(0).normal(size=(160, 16))
    concepts = np.repeat(["person", "tie", "cat", "dog"], 40)
    images = np.concatenate([np.arange(40), np.arange(120)])
    boxes = np.repeat([(10, 5, 60, 90), tie, tie, tie], 40, axis=0)
    kinds = make(vectors, concepts, images=images, boxes=boxes).findings()["kind"].tolist()
    assert ("confusion" in kinds) == alike


def test_chance_counts_only_the_groups_that_may_be_neighbours():
    rng = np.random.default_rng(0)
    labels, groups = rng.integers(3, size=50), rng.integers(8, size=50)
    adjacent = csr_array(np.abs(np.subtract.outer(range(8), range(8))) <= 1)
    allowed = ~related(groups, groups, adjacent)
    assert np.array_equal(allowed, np.abs(groups[:, None] - groups) > 1)
    relevant, total = candidates(labels, groups, adjacent)
    assert np.array_equal(total, allowed.sum(1))
    assert np.array_equal(relevant, (allowed & (labels[:, None] == labels)).sum(1))
