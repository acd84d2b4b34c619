import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

from conceptlens.analysis.distances import neighbours
from conceptlens.analysis.ellipses import RIDGE, best_mixture
from conceptlens.analysis.hierarchy import Tree, purity
from conceptlens.analysis.metrics import precision
from conceptlens.analysis.subconcepts import sub_concepts
from conceptlens.analysis.umap import umap
from conceptlens.stats.indexing import by_size


def groups(seed, sizes, channels=64, apart=12):
    labels = np.repeat(range(len(sizes)), sizes)
    noise = np.random.default_rng(seed).standard_normal((len(labels), channels))
    return apart / 2**0.5 * np.eye(channels)[labels] + noise, labels


def same_partition(first, second):
    return np.array_equal(by_size(first), by_size(second))


@pytest.mark.parametrize(("linkage", "distance"), [("ward", "euclidean"), ("complete", "cosine")])
def test_trees_and_cuts_are_scipys(linkage, distance):
    vectors, _ = groups(0, [20, 15, 9], apart=3)
    tree, expected = (
        Tree.grow(vectors, linkage, distance),
        hierarchy.linkage(pdist(vectors, distance), linkage),
    )
    assert_allclose(tree.linkage, expected)
    assert tree.order.tolist() == hierarchy.leaves_list(expected).tolist()
    for count in (1, 2, 7, 44):
        assert same_partition(
            tree.labels(tree.cut_by_count(count)), hierarchy.cut_tree(expected, count)[:, 0]
        )
    height = expected[-6:-4, 2].mean()
    assert same_partition(
        tree.labels(tree.cut_by_height(height)), hierarchy.fcluster(expected, height, "distance")
    )


@pytest.mark.parametrize("seed", range(5))
def test_algorithm_1_and_purity(seed):
    vectors, labels = groups(seed, [40, 30, 29, 1], channels=6, apart=3)
    tree = Tree.grow(vectors)

    def select(node):
        here = labels[node.pre_order()]
        if node.is_leaf() or np.bincount(here).max() / len(here) >= 0.8 or len(here) <= 5:
            return [node]
        return select(node.left) + select(node.right)

    expected, cut = select(hierarchy.to_tree(tree.linkage)), tree.cut_by_purity(labels)
    assert cut == [node.id for node in expected]
    commonest = sum(np.bincount(labels[node.pre_order()]).max() for node in expected)
    assert purity(tree.labels(cut), labels) == commonest / 100


@pytest.mark.parametrize(("n", "channels", "decay"), [(30, 256, 0), (30, 64, 1), (80, 8, 2)])
def test_one_gaussian_is_one_sub_concept_however_long(n, channels, decay):
    scales = np.arange(1.0, channels + 1) ** -decay
    clouds = np.random.default_rng(0).standard_normal((100, n, channels)) * scales
    assert np.mean([sub_concepts(cloud, seed).count == 1 for seed, cloud in enumerate(clouds)]) >= 0.95


@pytest.mark.parametrize("sizes", [[10, 10, 10], [60, 20, 8], [600, 300, 100], [15] * 6])
def test_planted_groups_are_found(sizes):
    found = []
    for seed in range(10):
        vectors, labels = groups(seed, sizes)
        found.append(same_partition(sub_concepts(vectors, seed).labels, labels))
    assert sum(found) >= 9


def test_strays_and_one_crowded_image_are_no_sub_concept():
    vectors, _ = groups(0, [40, 2, 1], apart=40)
    assert sub_concepts(vectors).count == 1
    vectors, _ = groups(0, [40, 12])
    assert sub_concepts(vectors).count == 2
    assert sub_concepts(vectors, groups=np.minimum(np.arange(52), 40)).count == 1


def test_degenerate_vectors():
    assert [sub_concepts(np.ones((n, 4))).count for n in (0, 1, 30)] == [1, 1, 1]
    assert sub_concepts(np.repeat(np.eye(8)[:3], 10, axis=0)).count == 3
    assert all(np.isfinite(umap(np.ones((n, 4)))).all() for n in (0, 1, 2, 30))


def test_the_map_is_seeded_and_keeps_neighbourhoods():
    vectors, labels = groups(0, [40] * 6, apart=9)
    coordinates = umap(vectors)
    assert np.array_equal(coordinates, umap(vectors))
    assert precision(neighbours(coordinates, 10, "euclidean")[0], labels, 10).mean() > 0.98


def test_bic_finds_planted_gaussians():
    rng, labels = np.random.default_rng(0), np.repeat(range(12), 150)
    centres = 12.0 * np.column_stack(np.divmod(np.arange(12), 4))
    turn = np.array([[3**0.5, 1], [-1, 3**0.5]]) / 2  # 30°
    points = centres[labels] + rng.standard_normal((len(labels), 2)) * [1.2, 0.4] @ turn
    mixture = best_mixture(points, 40)
    assert same_partition(mixture.labels, labels)
    own = points[mixture.labels == 0]
    assert_allclose(mixture.covariances[0], np.cov(own.T, bias=True) + RIDGE * np.eye(2), atol=1e-3)
    ellipses = mixture.ellipses()
    assert_allclose(
        [ellipses[name].mean() for name in ("major", "minor", "angle")], [1.2, 0.4, 30], rtol=0.05
    )
    assert len(best_mixture(own, 5).weights) == 1
    with_strays = best_mixture(np.vstack([own, [[90, 90], [95, 99]]]), 5)
    assert_allclose(with_strays.ellipses()["x"], [own[:, 0].mean()])
