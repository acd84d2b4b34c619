import math

import numpy as np
import pytest

from conceptlens.naming.contrast import contrast, without
from conceptlens.naming.selection import Selection, set_size
from conceptlens.naming.softwpmi import RandomSets, common_word, log_likelihood, log_prior, word_probabilities
from conceptlens.naming.vocabulary import Words
from conceptlens.naming.word_test import best_tested_word


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def vocabulary(rng, count=200):
    return Words([f"word {n}" for n in range(count)], unit(rng.normal(size=(count, 64))))


def crops(rng, count, *showing):
    return unit(unit(rng.normal(size=(count, 64))) + 0.6 * sum(showing))


def test_softwpmi_equals_its_formula():
    rng = np.random.default_rng(0)
    words, sets = vocabulary(rng, 6).embeddings, [crops(rng, 7) for _ in range(3)]

    def literal(each, word):
        total = 0
        for i, crop in enumerate(each):
            p = math.exp(10 * crop @ word) / sum(math.exp(10 * crop @ other) for other in words)
            total += math.log(1 + (0.998 - 0.028 * i / len(each)) * (p - 1) + 1e-7)
        return total

    expected = [
        literal(sets[0], word) - math.log(np.mean([math.exp(literal(each, word)) for each in sets]))
        for word in words
    ]
    likelihoods = np.array([log_likelihood(word_probabilities(each, words)) for each in sets])
    np.testing.assert_allclose(likelihoods[0] - log_prior(likelihoods), expected, atol=1e-9)


def test_the_common_word_lies_amid_the_top_words_and_ignores_negative_scores():
    angles = np.radians([0, 30, 60, 180, 200, 220])
    words = np.column_stack([np.cos(angles), np.sin(angles)])
    assert common_word(np.array([1.0, 0.1, 0.9, -50, -60, -70]), words) == 1
    assert common_word(np.array([0.0, -1, -1, -1, -1, -1]), words) is None


@pytest.mark.parametrize("size", [5, 30])
def test_random_sets_get_no_name_and_true_sets_do(size):
    rng = np.random.default_rng(size)
    words, named = vocabulary(rng).embeddings, {"random": [], "true": []}
    for seed in range(6):
        chance = RandomSets(word_probabilities(crops(rng, 64), words), size, seed)
        for kind, showing in [("random", []), ("true", [words[seed]])] * 25:
            each = word_probabilities(crops(rng, size, *showing), words)
            named[kind].append(chance.p_value(each, log_likelihood(each)) <= 0.05)
    assert np.mean(named["random"]) <= 0.1
    assert np.mean(named["true"]) >= 0.95


@pytest.mark.parametrize("strategy", ["mean", "max", "mean-max"])
@pytest.mark.parametrize("batch", [1, 7, 50])
def test_streaming_selection_equals_a_sort_also_with_ties(strategy, batch):
    scores = np.random.default_rng(0).integers(9, size=(50, 3, 4)).astype(np.float32)
    selection = Selection(strategy, 6)
    for part in np.split(scores, range(batch, 50, batch)):
        selection.add(part.mean(2), part.max(2), part.argmax(2))
    for own, entries in zip(scores.transpose(1, 0, 2), selection.result(), strict=True):
        choose, order = own.max(1) if strategy == "max" else own.mean(1), own.max(1)
        expected = sorted(range(50), key=lambda image: -choose[image])[:6]
        if strategy == "mean-max":
            expected.sort(key=lambda image: -order[image])
        assert entries["image"].tolist() == expected
        assert entries["cell"].tolist() == own.argmax(1)[expected].tolist()


def test_set_sizes():
    assert [set_size(images) for images in (12, 415, 1000, 50_000)] == [5, 41, 100, 100]


def test_a_contrast_names_what_differs_and_not_what_is_shared():
    rng = np.random.default_rng(0)
    words = vocabulary(rng)
    shared, special = words.embeddings[:2]
    found = contrast([crops(rng, 10, 1.5 * shared, special)], crops(rng, 10, 1.5 * shared), words)
    assert (found.name, found.p_value) == ("word 1", 0.001)
    assert found.auc > 0.95


def test_a_word_for_two_parts_must_fit_both():
    rng = np.random.default_rng(0)
    words = vocabulary(rng)
    shared, special = words.embeddings[:2]
    parts = [crops(rng, 6, 2 * shared, 3 * special), crops(rng, 6, 2 * shared)]
    others = crops(rng, 20)
    assert contrast(parts[:1], others, words).name == "word 1"
    assert contrast(parts, others, words).name == "word 0"


def test_groups_that_do_not_differ_get_no_name_and_a_held_out_auc_of_a_half():
    rng = np.random.default_rng(0)
    words = vocabulary(rng)
    found = [contrast([crops(rng, 8)], crops(rng, 8), words, seed) for seed in range(60)]
    assert np.mean([each.p_value <= 0.05 for each in found]) <= 0.1
    assert np.mean([each.auc for each in found]) == pytest.approx(0.5, abs=0.1)
    same = np.tile(crops(rng, 1), (8, 1))
    assert contrast([same], same, words).name is None


def test_words_that_repeat_the_concept_are_left_out():
    embeddings = vocabulary(np.random.default_rng(0), 5).embeddings
    embeddings[1] = embeddings[0]
    words = Words(["tv", "television", "table", "tab", "coffee table"], embeddings)
    assert without(words, ["TV", "dining_table"]).texts == ["tab", "coffee table"]


def test_peak_keeps_only_the_images_that_show_the_concept():
    peaks = np.random.default_rng(0).random((200, 2))
    peaks[:8, 0] += 10
    selection = Selection("peak", 20)
    selection.add(peaks, peaks, np.zeros(peaks.shape, int))
    rare, common = selection.result()
    assert (sorted(rare["image"]), len(common)) == (list(range(8)), 20)


def test_the_name_is_the_specific_word_that_holds_on_other_crops():
    specific, general, accident, everywhere = range(4)
    rng = np.random.default_rng(0)
    pool, crops = rng.normal(size=(64, 30)), rng.normal(size=(8, 30))
    crops[:, general] += 5
    crops[:7, specific] += 7
    crops[::2, accident] += 20
    crops[:, everywhere], pool[:, everywhere] = 9, 9
    crops[1::2, accident] = -3
    assert best_tested_word(crops, pool) == specific
