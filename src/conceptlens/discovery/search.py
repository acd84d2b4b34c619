"""Finds the concepts: tries settings on the validation images, trains the best, and drops duplicates."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from conceptlens.discovery.bottleneck import Bottleneck, shares
from conceptlens.discovery.completeness import predict
from conceptlens.discovery.start import decisive_directions, starting_concepts
from conceptlens.discovery.task import Task
from conceptlens.discovery.training import error, fit_concepts, fit_decoder
from conceptlens.errors import ConceptLensError
from conceptlens.progress import bar

DUPLICATE = 0.95
ENOUGH_AGREEMENT = 0.99


@dataclass(frozen=True)
class Settings:
    count: int  # m
    threshold: float  # β
    closeness: float  # λ₁
    separation: float  # λ₂


# The second and the last are those of Schmalwasser et al.
CANDIDATES = (
    Settings(10, 0.18, 0.2, 0.2),
    Settings(20, 0.18, 0.2, 0.2),
    Settings(20, 0.02, 1.0, 1.0),
    Settings(30, 0.02, 3.1, 3.1),
)


@dataclass(frozen=True)
class Trial:
    """Settings after a short training, judged on the validation images."""

    settings: Settings
    accuracy: float
    agreement: float  # with the model's predictions
    loss: float


@dataclass(frozen=True)
class Found:
    model: Bottleneck
    trials: list[Trial]
    chosen: int
    duplicates: int
    unused: int


def find_concepts(task: Task, candidates: Sequence[Settings], steps: int, seed: int = 0) -> Found:
    """Every candidate gets a quarter of `steps`, the best one the rest, and its decoder another quarter."""
    short = max(steps // 4, 1)
    with bar("Finding concepts", len(candidates) * short + steps) as advance:
        directions = decisive_directions(task, seed)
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
        kept = distinct(model.concepts.detach().cpu(), usage)
        if not kept:
            raise ConceptLensError(f"No position passes the threshold {best.threshold}. Try a lower one.")
        model = model.only(kept)
        fit_decoder(model, task, short, seed + 2, advance)
    unused = int((usage == 0).sum())
    return Found(model, trials, chosen, best.count - len(kept) - unused, unused)


def choose(trials: Sequence[Trial]) -> int:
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


def _judge(model: Bottleneck, task: Task, settings: Settings) -> Trial:
    rows = task.split.validation
    logits = predict(model, task, rows)
    predictions = logits.argmax(1).cpu()
    return Trial(
        settings,
        (predictions == task.labels[rows]).double().mean().item(),
        (predictions == task.logits[rows].argmax(1)).double().mean().item(),
        error(logits, task, rows).item(),
    )
