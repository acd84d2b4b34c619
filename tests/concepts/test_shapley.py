from itertools import permutations

import numpy as np
import pytest
from planted_concepts import planted_task

from conceptlens.concepts.discovery.bottleneck import Bottleneck
from conceptlens.concepts.discovery.shapley import all_subsets, concept_shap, paired_permutations


def random_game(count):
    worth = np.random.default_rng(count).random(2**count)
    worth[0] = 0
    return lambda subsets: worth[np.asarray(subsets) @ 2 ** np.arange(count)]


def by_definition(game, count):
    gains = []
    for order in permutations(range(count)):
        place = np.argsort(order)
        gains.append([game(place <= each) - game(place < each) for each in place])
    return np.mean(gains, axis=0)


def values(plan, game, count):
    return plan.values(game(plan.subsets), game(np.ones(count, bool)))


@pytest.mark.parametrize("count", [1, 2, 3, 6])
def test_exact_values_are_the_mean_over_all_orders(count):
    game = random_game(count)
    assert values(all_subsets(count), game, count) == pytest.approx(by_definition(game, count))


def test_sampled_values_add_up_and_approach_the_exact_ones():
    game, rng = random_game(6), np.random.default_rng(0)
    assert values(paired_permutations(6, 1, rng), game, 6).sum() == pytest.approx(game(np.ones(6, bool)))
    assert values(paired_permutations(6, 5000, rng), game, 6) == pytest.approx(
        by_definition(game, 6), abs=0.015
    )


def test_one_pair_of_permutations_is_exact_where_concepts_act_in_pairs():
    weights = np.random.default_rng(0).random((5, 5))

    def game(subsets):
        return np.einsum("...i,ij,...j", subsets, weights, subsets)

    plan = paired_permutations(5, 1, np.random.default_rng(0))
    assert values(plan, game, 5) == pytest.approx(by_definition(game, 5))


def test_one_masked_decoder_gives_the_values_of_refitting():
    task, truth = planted_task(images=160)
    model = Bottleneck(task, truth[[0, 1, 4]], 0.3)
    refitted, masked = (concept_shap(model, task, 80, 8, refit).mean(0) for refit in (True, False))
    assert refitted == pytest.approx([1 / 3, 1 / 3, 0], abs=0.08)
    assert masked == pytest.approx(refitted, abs=0.05)
