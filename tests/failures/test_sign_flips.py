import numpy as np
import pytest
from scipy import stats

from conceptlens.stats.sign_flips import p_values_of_falls


def p_values(differences):
    return p_values_of_falls(differences, (differences**2).sum(0))


def test_one_measure_gets_the_sign_test():
    differences = np.repeat([-1.0, 1, 0], [9, 3, 20])[:, None]
    assert p_values(differences)[0] == pytest.approx(stats.binom.cdf(3, 12, 0.5), abs=0.01)
    assert p_values(-differences)[0] > 0.9


def test_measures_that_are_still_or_repeat_another_cost_nothing():
    fall = np.repeat([-1.0, 0], [6, 20])[:, None]
    alone, among_others = p_values(fall), p_values(np.hstack([fall, fall, np.zeros((26, 50))]))
    assert among_others[:2] == pytest.approx(alone[0])
    assert (among_others[2:] == 1).all()


def test_chance_falls_in_many_measures_stay_at_the_level():
    rng = np.random.default_rng(0)
    alarms = [p_values(rng.normal(size=(30, 20))).min() < 0.1 for _ in range(150)]
    assert 0.03 < np.mean(alarms) < 0.17
