"""ConceptSHAP: each concept's Shapley value of completeness, image by image.

A Shapley value is a weighted sum of subsets' outcomes. Without any concept, an image counts as a guess
at the chance rate. With all of them, it counts as in η. So the values add up to η, overall and in each class.
"""

import copy
from dataclasses import dataclass
from functools import partial
from math import comb

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from conceptlens.concepts.discovery.bottleneck import Bottleneck
from conceptlens.concepts.discovery.completeness import Scale, correct, predict
from conceptlens.concepts.discovery.task import Task
from conceptlens.concepts.discovery.training import fit_decoder
from conceptlens.progress import bar, track

TIE = 0.5  # in logits


@dataclass(frozen=True)
class SubsetPlan:
    """S subsets (S×m, boolean) and the weight of each one's outcome in each concept's value (S×m).

    The empty and the full set are left out, as their outcomes are known; `full` is the full set's weight.
    """

    subsets: NDArray
    weights: NDArray
    full: NDArray

    def values(self, gains: NDArray, full_gain: NDArray) -> NDArray:
        """…×m values from the subsets' gains (…×S) and the full set's (…), both over the empty set."""
        return gains @ self.weights + np.multiply.outer(full_gain, self.full)


def all_subsets(count: int) -> SubsetPlan:
    subsets = (np.arange(1, 2**count - 1)[:, None] >> np.arange(count) & 1).astype(bool)
    by_size = np.array([1 / (count * comb(count - 1, size)) for size in range(count)])
    sizes = subsets.sum(1, keepdims=True)
    return SubsetPlan(
        subsets, np.where(subsets, by_size[sizes - 1], -by_size[sizes]), np.full(count, 1 / count)
    )


def paired_permutations(count: int, pairs: int, rng: np.random.Generator) -> SubsetPlan:
    """Adds the concepts one by one in random orders, and in the reverse of each."""
    places = rng.permuted(np.tile(np.arange(count), (pairs, 1)), axis=1)
    places = np.concatenate([places, count - 1 - places])[:, None]
    sizes = np.arange(1, count)[:, None]
    weights = ((places == sizes - 1).astype(float) - (places == sizes)) / (2 * pairs)
    return SubsetPlan(
        (places < sizes).reshape(-1, count), weights.reshape(-1, count), (places == count - 1).mean((0, 1))
    )


def is_exact(count: int, evaluations: int) -> bool:
    return count <= 2 or 2**count <= evaluations


def plan(count: int, evaluations: int, rng: np.random.Generator) -> SubsetPlan:
    """Every subset if `evaluations` allows it, or else as many pairs of permutations, and one at least."""
    if is_exact(count, evaluations):
        return all_subsets(count)
    return paired_permutations(count, max(evaluations // (2 * count), 1), rng)


def credit(logits: Tensor, labels: Tensor) -> NDArray:
    """1 for a right prediction and 0 for a wrong one, but classes that are all but tied share the point.

    Where a subset cannot tell some classes apart, the same one would win on every image. It would be right
    for free, and its own concept would seem to add nothing.
    """
    tied = (logits >= logits.amax(1, keepdim=True) - TIE).cpu()
    return (tied[torch.arange(len(labels)), labels] / tied.sum(1)).numpy()


def concept_shap(
    model: Bottleneck, task: Task, steps: int, subsets: int, refit: bool, seed: int = 0
) -> NDArray:
    """Test images × m values, whose mean is ConceptSHAP, from about `subsets` subsets an image at most.

    `steps` are those of the concepts' own training. With `refit`, every subset gets a decoder of its own.
    """
    scale = Scale.of(task)
    if refit:
        return _refitted(model, task, scale.chance, max(steps // 4, 1), subsets, seed) / scale.span
    return _masked(model, task, scale.chance, 3 * steps, subsets, seed) / scale.span


def _masked(model: Bottleneck, task: Task, chance: float, steps: int, evaluations: int, seed: int) -> NDArray:
    """Shapley values of accuracy, from one decoder that is trained with concepts withheld at random.

    Every image gets its own permutations, so their errors cancel in a class's sum.
    """
    count, rng = len(model.concepts), np.random.default_rng(seed)
    masked, subsets = copy.deepcopy(model), partial(_any_subsets, count)
    masked.reconstruct(task.positions, subsets(len(task.positions), torch.Generator().manual_seed(seed)))
    with bar("Training with concepts withheld", steps) as advance:
        fit_decoder(masked, task, steps, seed, advance, subsets)
    values = []
    for row, full in zip(track(task.split.test, "ConceptSHAP"), correct(model, task), strict=True):
        chosen = plan(count, evaluations, rng)
        values.append(chosen.values(_outcomes(masked, task, row, chosen.subsets) - chance, full - chance))
    return np.stack(values)


def _refitted(
    model: Bottleneck, task: Task, chance: float, steps: int, evaluations: int, seed: int
) -> NDArray:
    """The same with a decoder of its own for every subset, each started and trained in the same way."""
    chosen = plan(len(model.concepts), evaluations, np.random.default_rng(seed))
    outcomes = np.empty((len(task.split.test), len(chosen.subsets)))
    with bar("ConceptSHAP by refitting", steps * len(chosen.subsets)) as advance:
        for column, kept in enumerate(torch.from_numpy(chosen.subsets)):
            refitted = Bottleneck(task, model.concepts[kept], model.threshold, seed)
            fit_decoder(refitted, task, steps, seed, advance)
            outcomes[:, column] = credit(
                predict(refitted, task, task.split.test), task.labels[task.split.test]
            )
    return chosen.values(outcomes - chance, correct(model, task) - chance)


def _any_subsets(count: int, images: int, generator: torch.Generator) -> Tensor:
    """Every size of subset is equally likely, as in the Shapley weights."""
    return torch.rand(images, count, generator=generator) < torch.rand(images, 1, generator=generator)


@torch.no_grad()
def _outcomes(model: Bottleneck, task: Task, row: Tensor, subsets: NDArray) -> NDArray:
    """One image's credit from each subset."""
    scores, _ = model.read(task.activations(row[None]))
    hits = np.empty(len(subsets))
    for start in range(0, len(subsets), task.batch_size):
        kept = torch.from_numpy(subsets[start : start + task.batch_size]).to(task.device)
        logits = task.head(model.decode(scores.expand(len(kept), -1, -1, -1), kept))
        hits[start : start + len(kept)] = credit(logits, task.labels[row].expand(len(kept)))
    return hits
