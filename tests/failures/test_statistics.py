import numpy as np
import pytest
from scipy import stats

from conceptlens.stats.paired import paired_change, replaced_share
from conceptlens.stats.significance import holm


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
