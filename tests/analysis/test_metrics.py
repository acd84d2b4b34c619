"""Every metric against its definition, written out with loops in float64."""

from itertools import permutations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from conceptlens.analysis import distances, metrics
from conceptlens.analysis.outliers import distance_scores, log_likelihoods
from conceptlens.analysis.pairs import all_pairs
from conceptlens.stats.indexing import stratified
from conceptlens.stats.intervals import MUTUAL, mean_interval, p_positive, share_interval, wilson

NAN = float("nan")


def awkward(seed):
    """Points of a small lattice, so with many ties and duplicates. Label 3 has one sample, and 4 has none."""
    rng = np.random.default_rng(seed)
    n = rng.integers(6, 40)
    vectors = rng.integers(1, 4, (n, 3)) if seed % 2 else rng.standard_normal((n, 5))[rng.integers(n, size=n)]
    labels = rng.integers(3, size=n)
    labels[rng.integers(n)] = 3
    return vectors.astype(np.float32), labels, rng.integers(n // 2, size=n) if seed % 3 == 0 else None


def plain_distances(vectors, distance):
    def between(x, y):
        if distance == "euclidean":
            return np.linalg.norm(x - y)
        return abs(1 - x @ y / np.linalg.norm(x) / np.linalg.norm(y))

    return np.array([[between(x, y) for y in vectors.astype(float)] for x in vectors.astype(float)]).round(10)


@pytest.fixture(params=product(range(12), distances.DISTANCES), ids=str)
def case(request, monkeypatch):
    monkeypatch.setattr(distances, "BLOCK_ROWS", 7)
    seed, distance = request.param
    vectors, labels, groups = awkward(seed)
    d, n = plain_distances(vectors, distance), len(labels)
    apart = np.arange(n) if groups is None else groups
    ranked = [
        sorted((j for j in range(n) if apart[j] != apart[i]), key=lambda j: (d[i, j], j)) for i in range(n)
    ]
    pairs = all_pairs(vectors, labels, k=8, distance=distance, groups=groups, count=5)
    assert_array_equal(distances.neighbours(vectors, 8, distance, groups)[0], pairs.neighbours)
    return pairs, labels, groups, d, ranked


def test_neighbours_and_retrieval(case):
    pairs, labels, groups, d, ranked = case
    relevant, total = metrics.candidates(labels, groups)
    for k in (1, 5, 8):
        precision = metrics.precision(pairs.neighbours, labels, k)
        average = metrics.average_precision(pairs.neighbours, labels, k, relevant)
        for i, others in enumerate(ranked):
            hits = [labels[j] == labels[i] for j in others]
            assert (relevant[i], total[i]) == (sum(hits), len(hits))
            assert precision[i] == pytest.approx(np.mean(hits[:k]))
            gained = sum(np.mean(hits[: rank + 1]) for rank, hit in enumerate(hits[:k]) if hit)
            assert_allclose(average[i], gained / min(k, sum(hits)) if any(hits) else NAN)
    for i, others in enumerate(ranked):
        assert pairs.neighbours[i].tolist() == (others + [-1] * 8)[:8]
        assert_allclose(pairs.neighbour_distances[i, : len(others)], d[i, others[:8]], atol=1e-6)


def test_overlap_separation_and_cumulative_distance(case):
    pairs, labels, _, d, ranked = case
    of = [np.flatnonzero(labels == label) for label in range(5)]

    def nearest(i, wanted):
        return min((d[i, j] for j in ranked[i] if labels[j] in wanted), default=NAN)

    def closest(a, wanted):
        return np.fmin.reduce([NAN, *(nearest(i, wanted) for i in of[a])])

    overlap, pairwise, absolute = np.full((5, 5), NAN), np.full((5, 5), NAN), np.full(5, NAN)
    for a, b in permutations(range(5), 2):
        judged = [i for i in of[a] if not np.isnan(nearest(i, [a]))]
        if judged and not np.isnan(closest(a, [b])):
            overlap[a, b] = np.mean([nearest(i, [b]) < nearest(i, [a]) for i in judged])
        if min(len(of[a]), len(of[b])) >= 2:
            both = [*of[a], *of[b]]
            pairwise[a, b] = closest(a, [b]) / d[np.ix_(both, both)].max()
    for a in range(5):
        if len(of[a]) >= 2 and (within := np.mean([d[i, j] for i, j in permutations(of[a], 2)])):
            absolute[a] = closest(a, set(range(5)) - {a}) / within
    assert_allclose(metrics.overlap_matrix(pairs, labels), overlap)
    assert_allclose(metrics.pairwise_separation(pairs, labels), pairwise, atol=1e-6)
    assert_allclose(metrics.absolute_separation(pairs, labels), absolute, rtol=1e-5, atol=1e-6)
    assert_allclose(pairs.cumulative, [d[i, of[label]].sum() for i, label in enumerate(labels)], atol=1e-5)

    margins = np.array([nearest(i, [a]) - nearest(i, set(range(5)) - {a}) for i, a in enumerate(labels)])
    assert_array_equal(metrics.overlapped(pairs), np.where(np.isnan(margins), NAN, margins > 0))
    known = ~np.isnan(pairs.closest)
    assert_allclose(d[pairs.closest_row[known], pairs.closest_other[known]], pairs.closest[known], atol=1e-6)
    assert all(d[i, j] < nearest(i, [labels[i]]) for i, j in pairs.clearest_pairs)
    assert set(map(tuple, labels[pairs.clearest_pairs])) == set(map(tuple, np.argwhere(overlap > 0)))


@pytest.mark.parametrize("distance", distances.DISTANCES)
def test_single_precision_finds_the_same_despite_an_offset(distance, monkeypatch):
    rng = np.random.default_rng(0)
    vectors, labels = (rng.standard_normal((700, 24)) + 50).astype(np.float32), rng.integers(6, size=700)
    vectors[1] = vectors[0]
    double = all_pairs(vectors, labels, k=5, distance=distance)
    monkeypatch.setattr(distances, "DOUBLE_UP_TO", 0)
    single = all_pairs(vectors, labels, k=5, distance=distance)
    assert np.mean(single.neighbours == double.neighbours) > 0.998
    assert single.neighbour_distances[0, 0] == 0
    assert_allclose(single.cumulative, double.cumulative, rtol=1e-4)


def test_chance_levels_are_those_of_a_random_order():
    relevant, total, k = 2, 6, 4
    labels = np.array([0] * (1 + relevant) + [1] * (total - relevant))
    scores = [
        metrics.average_precision(np.tile(order, (total + 1, 1)), labels, k, np.full(total + 1, relevant))[0]
        for order in permutations(range(1, total + 1))
    ]
    chance = metrics.chance_average_precision(np.array([relevant]), np.array([total]), k)
    assert chance[0] == pytest.approx(np.mean(scores))

    rng, labels = np.random.default_rng(0), np.repeat([0, 1, 2], [4, 10, 20])
    shuffled = [metrics.overlap_matrix(all_pairs(rng.random((34, 4)), labels), labels) for _ in range(300)]
    expected = metrics.chance_overlap_matrix(labels, 3, metrics.candidates(labels)[0])
    assert_allclose(np.mean(shuffled, axis=0), expected, atol=0.04)


def test_likelihood_leaves_the_point_out():
    points, components = np.random.default_rng(0).standard_normal((14, 3)), np.repeat([0, 1], [6, 8])
    for i, found in enumerate(log_likelihoods(points, components)):
        density = 0
        for component in (0, 1):
            rest = np.delete(points, i, 0)[np.delete(components, i) == component]
            variances, freedom = rest.var(0, ddof=1), len(rest) - 1
            shrunk = (freedom * variances + 10 * variances.mean()) / (freedom + 10)
            density += len(rest) / 13 * stats.multivariate_normal(rest.mean(0), shrunk).pdf(points[i])
        assert found == pytest.approx(np.log(density) / 3)


def test_outlier_scores_keep_the_order_within_a_concept():
    cumulative, labels = np.array([5.0, 6, 4, 20, 0, 1, 1]), np.array([0, 0, 0, 0, 1, 2, 2])
    scores = distance_scores(cumulative, labels)
    assert np.argsort(scores[:4]).tolist() == [2, 0, 1, 3]
    assert_array_equal(scores[4:], [NAN, 0, 0])


def test_intervals_agree_with_scipy():
    assert wilson(0.3, 20)[1:] == pytest.approx(stats.binomtest(6, 20).proportion_ci(method="wilson"))
    values = np.random.default_rng(0).normal(0.2, 1, 25)
    assert mean_interval(values)[1:] == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert p_positive(values) == pytest.approx(stats.ttest_1samp(values, 0, alternative="greater").pvalue)
    assert mean_interval(np.repeat(values, 4), np.repeat(range(25), 4)) == pytest.approx(
        mean_interval(values)
    )
    assert share_interval(np.zeros(3))[2] > 0.5
    assert np.isnan(share_interval(np.full(3, NAN))).all()


def test_the_interval_of_precision_covers_its_mean():
    rng, intervals = np.random.default_rng(0), []
    for _ in range(300):
        labels = np.repeat(range(4), 20)
        vectors = 2 * np.eye(8)[labels] + rng.standard_normal((80, 8))
        found = distances.neighbours(vectors, 5)[0]
        intervals.append(share_interval(metrics.precision(found, labels, 5), inflation=MUTUAL))
    values, low, high = np.transpose(intervals)
    assert np.mean((low <= values.mean()) & (values.mean() <= high)) >= 0.92


def test_a_stratified_sample_keeps_rare_labels():
    labels = np.repeat([0, 1, 2], [9000, 990, 10])
    sample = stratified(labels, 500, seed=0)
    assert len(set(sample)) == 500
    assert np.bincount(labels[sample]).tolist() == pytest.approx([441, 49, 10], abs=1)
