"""The search for slices and its test, on plain arrays."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageFilter
from scipy import stats
from scipy.special import expit

from conceptlens.data import masks
from conceptlens.failures.slices.appearance import COLUMNS, appearance
from conceptlens.failures.slices.cases import Cases
from conceptlens.failures.slices.coordinates import coordinates
from conceptlens.failures.slices.excess import measure_excess
from conceptlens.failures.slices.expected import expected_rates
from conceptlens.failures.slices.finder import find_slices

N = 900
NO_TRAITS = pd.DataFrame(index=range(N))


def objects(seed):
    """Three concepts whose vectors hold concept and size, three objects to a group."""
    rng = np.random.default_rng(seed)
    concepts, areas = rng.integers(0, 3, N), 10 ** rng.uniform(-3, -0.5, N)
    vectors = rng.normal(size=(N, 24)) + 3 * np.eye(24)[concepts]
    vectors[:, 3] += np.log(areas)
    return rng, concepts, areas, np.arange(N) // 3, vectors


def search(cases, layers, traits=NO_TRAITS):
    points = coordinates(layers, np.empty((N, 0)), cases.concepts, cases.areas)
    return find_slices(cases, points, traits, 0.02)


def excess(failed, inside, concepts=None, groups=None):
    count = len(failed)
    concepts = np.zeros(count, int) if concepts is None else concepts
    cases = Cases(failed, concepts, np.ones(count), np.arange(count) if groups is None else groups)
    return measure_excess(cases, inside, np.ones(count, bool))


def test_slices_in_vectors_traits_and_one_concept_are_found_and_ranked_by_their_errors():
    rng, concepts, areas, groups, vectors = objects(0)
    odd = rng.random(N) < 0.15
    vectors[odd, 10] += 7
    traits = pd.DataFrame({"dark": rng.random(N), "indoors": rng.random(N) < 0.2, "lost": np.nan})
    dark, indoors = traits["dark"] > 0.9, traits["indoors"] & (concepts == 1)
    failed = rng.random(N) < np.where(odd | dark | indoors, 0.85, 0.08)

    found = search(Cases(failed, concepts, areas, groups), [vectors], traits)

    first, second, third = found
    assert (first.rule.concept, first.rule.trait) == (None, None)
    assert odd[first.members].mean() > 0.9 and len(first.members) > 0.9 * odd.sum()
    assert (second.rule.concept, second.rule.trait) == (None, "dark")
    assert second.rule.threshold == pytest.approx(0.9, abs=0.02)
    assert (third.rule.concept, third.rule.trait) == (1, "indoors")
    assert set(third.members) == set(np.flatnonzero(indoors))
    for each in found:
        assert each.held_out.objects < 0.7 * len(each.members)
        assert each.held_out.low < 0.85 < each.held_out.high
    planted_excess = (0.85 - 0.08) * (odd | dark | indoors).sum()
    assert sum(each.extra_errors for each in found) == pytest.approx(planted_excess, rel=0.15)


@pytest.mark.parametrize("cause", ["concept", "size", "group", "copies"])
def test_errors_with_another_cause_give_no_slice(cause):
    for seed in range(3):
        rng, concepts, areas, groups, vectors = objects(seed)
        chances = {
            "concept": np.array([0.05, 0.3, 0.8])[concepts],
            "size": np.where(areas < 0.01, 0.8, 0.1),
            "group": rng.beta(0.3, 0.7, N)[groups],
            "copies": 0.3,
        }[cause]
        failed = rng.random(N) < chances
        rows = np.arange(N) // 10 if cause == "copies" else np.arange(N)
        cases = Cases(failed[rows], concepts[rows], areas[rows], groups[rows])
        assert search(cases, [vectors[rows]]) == []


def test_the_search_copes_with_what_is_absent():
    rng, concepts, areas, groups, vectors = objects(1)
    cases = Cases(rng.random(N) < 0.3, concepts, areas, groups)
    vectors[::2] = np.nan
    for layers in ([], [vectors], [np.full((N, 4), np.nan)], [np.ones((N, 4))]):
        assert search(cases, layers) == []
    assert search(Cases(np.zeros(N, bool), concepts, areas, groups), [vectors]) == []


def test_independent_objects_get_about_fishers_p_value():
    failed = np.repeat([True, False, True, False], [9, 11, 14, 66])
    result = excess(failed, np.arange(100) < 20)
    assert (result.rate, result.expected) == pytest.approx((0.45, 0.175), abs=0.01)
    assert result.p_value == pytest.approx(stats.fisher_exact([[9, 11], [14, 66]], "greater").pvalue, rel=0.3)


def test_objects_that_always_fail_together_count_as_one():
    failed = np.repeat([True, False, True, False], [4, 2, 5, 19])
    alone = excess(failed, np.arange(30) < 6)
    copied = excess(failed.repeat(8), np.arange(240) < 48, groups=np.arange(30).repeat(8))
    assert (copied.low, copied.high) == pytest.approx((alone.low, alone.high))
    assert copied.p_value == pytest.approx(alone.p_value, rel=0.05)


def test_a_slice_is_not_blamed_for_holding_a_hard_concept():
    concepts = np.repeat([0, 1], 200)
    failed = np.arange(400) % 10 < np.where(concepts, 1, 8)
    result = excess(failed, np.isin(np.arange(400), np.r_[0:100, 200:210]), concepts)
    assert result.rate == pytest.approx(result.expected, abs=0.01)
    assert result.p_value > 0.5


def test_expected_rates_follow_concept_and_size():
    rng = np.random.default_rng(0)
    concepts, areas = rng.integers(0, 2, 20_000), 10 ** rng.uniform(-3, 0, 20_000)
    chances = expit(-3 - np.log(areas) + concepts)
    assert expected_rates(rng.random(20_000) < chances, concepts, areas) == pytest.approx(chances, abs=0.04)


def test_appearance_tells_an_object_from_its_surroundings_at_any_scale():
    pixels = np.full((600, 800, 3), (0, 0, 100), np.uint8)
    pixels[200:400, 100:300] = (255, 0, 0)
    mask = masks.from_box((100, 200, 300, 400), (600, 800))
    for image in (Image.fromarray(pixels), Image.fromarray(pixels[::4, ::4])):
        looks = dict(zip(COLUMNS, appearance(image, [mask])[0], strict=True))
        assert (looks["object red"], looks["object blue"]) == pytest.approx((1, 0), abs=0.02)
        assert (looks["surroundings red"], looks["surroundings blue"]) == pytest.approx((0, 0.39), abs=0.02)
        assert looks["image red"] == pytest.approx(1 / 12, abs=0.01)


def test_blur_lowers_sharpness_and_darkness_does_not():
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (80, 80, 3), np.uint8))
    whole, column = masks.from_box((0, 0, 80, 80), (80, 80)), COLUMNS.index("object sharpness")
    versions = image, image.filter(ImageFilter.GaussianBlur(2)), image.point(lambda value: value // 3)
    sharp, blurred, dark = (appearance(each, [whole])[0, column] for each in versions)
    assert blurred < sharp / 2
    assert dark == pytest.approx(sharp, abs=0.02)
