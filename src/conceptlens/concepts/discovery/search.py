"""Finds the concepts: tries settings on the validation images, trains the best, and drops duplicates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import torch
from torch import Tensor

from conceptlens.concepts.discovery.bottleneck import Bottleneck, shares
from conceptlens.concepts.discovery.completeness import predict
from conceptlens.concepts.discovery.start import sample_directions, starting_concepts
from conceptlens.concepts.discovery.task import Task
from conceptlens.concepts.discovery.training import error, fit_concepts, fit_decoder
from conceptlens.errors import ConceptLensError
from conceptlens.progress import bar

MOST = 500  # concepts
DUPLICATE = 0.95
ENOUGH_AGREEMENT = 0.99


@dataclass(frozen=True)
class Hyperparameters:
    count: int  # m
    threshold: float  # β
    closeness: float  # λ₁
    separation: float  # λ₂

    def __post_init__(self) -> None:
        for option, value, fits, expected in (
            ("counts", self.count, self.count in range(1, MOST + 1), f"whole numbers from 1 to {MOST}"),
            ("thresholds", self.threshold, 0 <= self.threshold < 1, "cosines from 0 to below 1"),
            ("closeness", self.closeness, 0 <= self.closeness <= 1000, "weights from 0 to 1000"),
            ("separation", self.separation, 0 <= self.separation <= 1000, "weights from 0 to 1000"),
        ):
            if not fits:
                raise ConceptLensError(f"--{option} takes {expected}, not {value:g}.")
        object.__setattr__(self, "count", int(self.count))


def search_space(classes: int, **given: Sequence[float]) -> list[Hyperparameters]:
    """The default candidates, with every combination of the values given for some of their fields."""
    defaults = [
        # Many more concepts than classes stand in for each other, and all get much the same Shapley value.
        Hyperparameters(min(2 * classes, 10), 0.18, 1.0, 0.2),
        Hyperparameters(20, 0.02, 1.0, 1.0),
        # The paper's two.
        Hyperparameters(20, 0.18, 0.2, 0.2),
        Hyperparameters(30, 0.02, 3.1, 3.1),
    ]
    changes: list[dict[str, Any]] = [dict(zip(given, each, strict=True)) for each in product(*given.values())]
    if not changes:
        raise ConceptLensError("A list of settings is empty. Give some values, or leave the option out.")
    return list(dict.fromkeys(replace(each, **change) for change in changes for each in defaults))


@dataclass(frozen=True)
class SearchTrial:
    """Hyperparameters after a short training, judged on the validation images."""

    settings: Hyperparameters
    accuracy: float
    agreement: float  # with the model's predictions
    loss: float


@dataclass(frozen=True)
class Found:
    model: Bottleneck
    trials: list[SearchTrial]
    chosen: int
    duplicates: int
    unused: int


def find_concepts(task: Task, candidates: Sequence[Hyperparameters], steps: int, seed: int = 0) -> Found:
    """Every candidate gets a quarter of `steps`, and the best one the rest."""
    short = max(steps // 4, 1)
    with bar("Finding concepts", (len(candidates) - 1) * short + steps) as advance:
        directions = sample_directions(task, seed)
        counts = {each.count for each in candidates}
        starts = {count: starting_concepts(task, directions, count, seed) for count in counts}
        models = [Bottleneck(task, starts[each.count], each.threshold, seed) for each in candidates]
        for model, each in zip(models, candidates, strict=True):
            fit_concepts(model, task, (each.closeness, each.separation), short, seed, advance)
        trials = [_judge(model, task, each) for model, each in zip(models, candidates, strict=True)]
        chosen = choose(trials)
        model, best = models[chosen], candidates[chosen]
        fit_concepts(model, task, (best.closeness, best.separation), steps - short, seed + 1, advance)

    usage = presence(model, task, task.split.train).mean(0)
    kept, unused = distinct(model.concepts.detach().cpu(), usage), int((usage == 0).sum())
    if not kept:
        raise ConceptLensError(f"No position passes the threshold {best.threshold}. Try a lower one.")
    if len(kept) < best.count:
        model = Bottleneck(task, model.concepts[kept], best.threshold, seed)
        with bar("Refitting without the dropped concepts", steps) as advance:
            fit_decoder(model, task, steps, seed, advance)
    return Found(model, trials, chosen, best.count - len(kept) - unused, unused)


def choose(trials: Sequence[SearchTrial]) -> int:
    """The fewest concepts that give back nearly all of the model's predictions, or else the lowest loss."""

    def rank(index: int) -> tuple[float, float]:
        trial = trials[index]
        return trial.settings.count if trial.agreement >= ENOUGH_AGREEMENT else torch.inf, trial.loss

    return min(range(len(trials)), key=rank)


def distinct(concepts: Tensor, usage: Tensor) -> list[int]:
    """The concepts that are used and repeat no more used one."""
    cosines, kept = concepts @ concepts.T, list[int]()
    for row in usage.argsort(descending=True, stable=True).tolist():
        if usage[row] > 0 and not (cosines[row, kept] > DUPLICATE).any():
            kept.append(row)
    return kept


@torch.no_grad()
def presence(model: Bottleneck, task: Task, rows: Tensor) -> Tensor:
    """Images × m: how much of each image a concept holds, as the mean of u."""
    scores = (model.read(task.activations(batch))[0] for batch in rows.split(task.batch_size))
    return torch.cat([shares(each).mean((1, 2)) for each in scores]).cpu()


def _judge(model: Bottleneck, task: Task, settings: Hyperparameters) -> SearchTrial:
    rows = task.split.validation
    logits = predict(model, task, rows)
    predictions = logits.argmax(1).cpu()
    return SearchTrial(
        settings,
        (predictions == task.labels[rows]).double().mean().item(),
        (predictions == task.logits[rows].argmax(1)).double().mean().item(),
        error(logits, task, rows).item(),
    )
