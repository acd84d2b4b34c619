import numpy as np
import pytest
from scipy import stats

from conceptlens.failures.rates import Failures, chance_by_size
from conceptlens.stats.paired import paired_change, replaced_share
from conceptlens.stats.significance import holm


def test_independent_objects_get_fishers_test():
    failed = np.repeat([True, False, True, False], [11, 9, 12, 68])
    rate = Failures(failed, np.zeros(100, int), np.arange(100)).test(np.arange(20))
    assert (rate.rate, rate.others, rate.effective) == pytest.approx((0.55, 0.15, 20))
    assert rate.p_value == pytest.approx(stats.fisher_exact([[11, 9], [12, 68]], "greater").pvalue)


def test_objects_that_always_fail_together_count_as_one():
    failed = np.repeat([True, False, True, False], [4, 2, 5, 19])
    alone = Failures(failed, np.zeros(30, int), np.arange(30)).test(np.arange(6))
    copied = Failures(failed.repeat(8), np.zeros(240, int), np.arange(30).repeat(8)).test(np.arange(48))
    assert (copied.effective, copied.p_value) == pytest.approx((6, alone.p_value))


def test_a_slice_is_not_blamed_for_holding_a_hard_concept():
    concepts = np.repeat([0, 1], 200)
    failed = np.arange(400) % 10 < np.where(concepts, 1, 8)
    rate = Failures(failed, concepts, np.arange(400)).test(np.r_[0:100, 200:210])
    assert rate.rate == pytest.approx(rate.others)
    assert rate.p_value > 0.5


def test_size_predicts_within_each_concept():
    rng = np.random.default_rng(0)
    size, concepts = rng.uniform(-8, -1, 6000), rng.integers(0, 3, 6000)
    chance = 1 / (1 + np.exp(size + 4 + concepts))
    assert np.abs(chance_by_size(rng.random(6000) < chance, np.exp(size), concepts) - chance).mean() < 0.02


def test_size_copes_with_one_size_and_with_no_failure():
    areas, concepts = np.full(100, 0.1), np.zeros(100, int)
    assert chance_by_size(np.arange(100) < 30, areas, concepts) == pytest.approx(0.3, abs=0.01)
    assert not chance_by_size(np.zeros(100, bool), areas, concepts).any()


def test_holm():
    assert holm(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_a_paired_change_is_the_paired_t_test():
    rng = np.random.default_rng(0)
    a = rng.random(30)
    b = a + rng.normal(-0.05, 0.1, 30)
    expected = stats.ttest_rel(b, a)
    change = paired_change(np.append(a, np.nan), np.append(b, 1), np.arange(31))
    assert (change.samples, change.b) == (30, pytest.approx(b.mean()))
    assert (change.low, change.high) == pytest.approx(tuple(expected.confidence_interval()))
    assert change.p_value == pytest.approx(expected.pvalue / 2)


def test_replaced_neighbours_ignore_order_and_padding():
    a = np.array([[1, 2, 3], [4, 5, -1], [-1, -1, -1]])
    b = np.array([[3, 1, 2], [4, 6, -1], [-1, -1, -1]])
    np.testing.assert_array_equal(replaced_share(a, b), [0, 0.5, np.nan])
