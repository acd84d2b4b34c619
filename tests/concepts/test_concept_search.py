import numpy as np
import pytest
import torch
from planted_concepts import planted_task
from torch import nn

from conceptlens.concepts.discovery.bottleneck import Bottleneck
from conceptlens.concepts.discovery.completeness import Scale, correct
from conceptlens.concepts.discovery.control import random_directions
from conceptlens.concepts.discovery.effort import MEMORY, Effort
from conceptlens.concepts.discovery.explain import explain
from conceptlens.concepts.discovery.search import (
    Hyperparameters,
    SearchTrial,
    choose,
    distinct,
    find_concepts,
    search_space,
)
from conceptlens.concepts.discovery.task import ImageSplit, Task, reads_only_the_mean, split_rows, to_logits
from conceptlens.concepts.discovery.training import closeness, likeness
from conceptlens.errors import ConceptLensError


@pytest.fixture(scope="module")
def planted():
    task, truth = planted_task(images=240)
    return task, truth, explain(task, search_space(4)[:2], steps=300, subsets=1024)


def test_planted_concepts_are_recovered_and_the_irrelevant_one_is_worth_nothing(planted):
    _, truth, result = planted
    cosines = truth.numpy() @ result.vectors.T
    values = result.values.mean(0)[cosines.argmax(1)]
    assert cosines.max(1).min() > 0.9
    assert values[:4] == pytest.approx(0.25, abs=0.05)
    assert values[4:] == pytest.approx(0, abs=0.03)
    assert result.found.duplicates == 8 - len(result.vectors) > 0


def test_each_class_rests_on_its_own_concept(planted):
    _, truth, result = planted
    own = (truth.numpy() @ result.vectors.T).argmax(1)
    for label in range(4):
        assert result.values[result.scale.labels == label].mean(0).argmax() == own[label]


def test_values_add_up_to_completeness_image_by_image(planted):
    *_, result = planted
    terms = result.scale.terms(result.correct)
    assert terms.sum() == pytest.approx(1)
    assert result.values.sum(1) / len(terms) == pytest.approx(terms)


def test_the_test_images_have_no_say_in_the_concepts():
    task, _ = planted_task(images=80)
    before = find_concepts(task, search_space(4)[:2], 8).model.concepts
    task.grids[task.split.test], task.logits[task.split.test] = torch.nan, torch.nan
    fresh = Task(task.grids, task.logits, task.labels, task.head, task.split)
    assert torch.equal(find_concepts(fresh, search_space(4)[:2], 8).model.concepts, before)


@pytest.mark.parametrize("pooled", [False, True])
def test_the_bottleneck_is_the_plain_formula(pooled):
    task, _ = planted_task(images=20)
    model = Bottleneck(task, torch.randn(5, 32, generator=torch.Generator().manual_seed(1)), 0.1)
    model.pooled = pooled
    activations = task.activations(torch.arange(3))
    with torch.no_grad():
        found = model.decode(model.read(activations)[0]).permute(0, 2, 3, 1)
        a, c = activations.double(), model.directions.double()
        c = c / c.norm(dim=1, keepdim=True)
        s = torch.where(torch.cosine_similarity(a[..., None, :], c, dim=-1) > 0.1, a @ c.T, 0)
        u = s / (s.sum(-1, keepdim=True) + 0.001)
        g = model.centre + (u @ model.first.double() + model.bias).relu() @ (
            model.unit * model.second.double()
        )
    assert 0 < (s == 0).sum() < s.numel()
    expected = g.mean((1, 2), keepdim=True).expand_as(g) if pooled else g
    assert torch.allclose(found.double(), expected, atol=1e-4)


def test_the_regularisers_are_the_plain_formulas():
    generator = torch.Generator().manual_seed(0)
    concepts = nn.functional.normalize(torch.randn(4, 6, generator=generator), dim=1)
    cosines = torch.rand(2, 3, 3, 4, generator=generator)
    pairs = [float(concepts[j] @ concepts[k]) for j in range(4) for k in range(4) if j != k]
    largest = [sorted(cosines[..., j].flatten().tolist())[-5:] for j in range(4)]
    assert float(likeness(concepts)) == pytest.approx(np.mean(pairs), abs=1e-6)
    assert float(closeness(cosines, 5)) == pytest.approx(np.mean(largest))


def test_completeness_is_unclipped_and_starts_at_the_majority_rate():
    scale = Scale(np.array([0, 0, 0, 0, 1, 1, 1, 2, 2, 2]), np.arange(10) < 8)
    assert scale.terms(np.arange(10) < 6).sum() == pytest.approx((0.6 - 0.4) / (0.8 - 0.4))
    assert scale.terms(np.arange(10) < 10).sum() == pytest.approx(1.5)
    assert scale.terms(np.arange(10) < 2).sum() == pytest.approx(-0.5)
    low, high = scale.interval(np.arange(10) < 6)
    assert low < 0.5 < high
    assert scale.interval(scale.model_correct)[0] < 0.9


def test_a_model_at_chance_is_refused():
    task, _ = planted_task(images=40)
    with pytest.raises(ConceptLensError, match="nothing to explain"):
        Scale.of(Task(task.grids, task.logits.roll(1, 1), task.labels, task.head, task.split))


def test_the_control_is_not_starved_by_the_threshold():
    task, truth = planted_task(images=120, channels=256)
    model = Bottleneck(task, truth, 0.3)
    control = random_directions(model, task, steps=1)
    passing = [float((each.read(task.positions)[0] > 0).float().mean()) for each in (model, control)]
    assert passing[1] == pytest.approx(passing[0], abs=0.01)
    assert correct(model, task).all()


def test_duplicates_and_unused_concepts_are_dropped():
    concepts = nn.functional.normalize(torch.tensor([[1, 0.1], [1, 0], [0, 1], [-1, 0], [1, 1]]), dim=1)
    assert distinct(concepts, torch.tensor([0.1, 0.5, 0.2, 0.3, 0])) == [1, 3, 2]


def test_few_concepts_win_only_if_they_give_back_the_model():
    def trials(agreement):
        return [
            SearchTrial(Hyperparameters(30, 0, 1, 1), 0.9, 1, 0.1),
            SearchTrial(Hyperparameters(10, 0, 1, 1), 0.9, agreement, 0.2),
        ]

    assert (choose(trials(1)), choose(trials(0.9))) == (1, 0)


def test_given_values_replace_those_of_the_default_candidates():
    assert [search_space(classes)[0].count for classes in (2, 1000)] == [4, 10]
    assert search_space(2, count=[4, 8], threshold=[0.1], closeness=[1], separation=[2]) == [
        Hyperparameters(4, 0.1, 1, 2),
        Hyperparameters(8, 0.1, 1, 2),
    ]
    for wrong in ({"count": [2.5]}, {"threshold": [1]}, {"closeness": [float("nan")]}, {"count": []}):
        with pytest.raises(ConceptLensError):
            search_space(2, **wrong)


@pytest.mark.parametrize("seed", range(5))
def test_splits_are_disjoint_and_follow_every_class(seed):
    labels = torch.from_numpy(np.random.default_rng(seed).choice(5, 400, p=[0.5, 0.3, 0.1, 0.05, 0.05]))
    split: ImageSplit = split_rows(labels, seed)
    assert sorted(torch.cat([split.train, split.validation, split.test]).tolist()) == list(range(400))
    assert (labels[split.test].bincount() - labels.bincount() / 4).abs().max() < 3


def test_one_logit_and_probabilities_become_logits():
    scores = torch.randn(6, 3, generator=torch.Generator().manual_seed(0))
    single, probabilities = scores[:, :1], scores.softmax(1)
    assert torch.allclose(to_logits(single)(single).softmax(1)[:, 1:], single.sigmoid())
    assert torch.allclose(to_logits(probabilities)(probabilities), scores.log_softmax(1))
    assert torch.equal(to_logits(scores)(scores), scores)


def test_effort_falls_with_the_cost_of_the_head():
    grids = torch.randn(2, 64, 56, 56, generator=torch.Generator().manual_seed(0))
    pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    deep = nn.Sequential(nn.Conv2d(64, 512, 3), nn.ReLU(), pool)
    assert reads_only_the_mean(pool, grids) and not reads_only_the_mean(deep, grids)
    cheap, costly = Effort.of(pool, grids), Effort.of(deep, grids)
    assert costly.steps(8) < cheap.steps(8) and costly.subsets(100) < cheap.subsets(100)
    assert Effort(1, 10**6).images * 2 * 10**6 <= MEMORY
