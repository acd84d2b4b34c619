"""Fits a bottleneck: its concepts and decoder together, or the decoder alone.

    loss = error(h(g(u))) − λ₁·R₁ + λ₂·R₂

Half of the error is the cross-entropy with the labels, and half that with the model's own softened output.
From labels alone, the decoder learns a small folder by heart and does worse on other images.
"""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from conceptlens.concepts.discovery.bottleneck import Bottleneck
from conceptlens.concepts.discovery.task import Task

RATE = 0.001
TEMPERATURE = 2

Advance = Callable[[int], None]  # moves a progress bar
Subsets = Callable[[int, torch.Generator], Tensor]  # batch size → which concepts each image keeps, B×m


def error(logits: Tensor, task: Task, rows: Tensor) -> Tensor:
    softened = (task.logits[rows].to(task.device) / TEMPERATURE).softmax(1)
    imitation = TEMPERATURE**2 * cross_entropy(logits / TEMPERATURE, softened)
    return (cross_entropy(logits, task.labels[rows].to(task.device)) + imitation) / 2


def closeness(cosines: Tensor, nearest: int) -> Tensor:
    """R₁: the mean of each concept's `nearest` largest cosines."""
    return cosines.flatten(0, -2).topk(nearest, dim=0).values.mean()


def likeness(concepts: Tensor) -> Tensor:
    """R₂: the mean of c_j·c_k over j ≠ k."""
    count = len(concepts)
    return (concepts.sum(0).square().sum() - count) / max(count * (count - 1), 1)


def fit_concepts(
    model: Bottleneck, task: Task, weights: tuple[float, float], steps: int, seed: int, advance: Advance
) -> None:
    """Trains concepts and decoder in place. `weights` are λ₁ and λ₂."""
    classes = len(task.labels[task.split.train].unique())

    def loss(rows: Tensor, _: torch.Generator) -> Tensor:
        scores, cosines = model.read(task.activations(rows))
        nearest = max(len(rows) // (2 * classes), 1)
        penalty = weights[1] * likeness(model.concepts) - weights[0] * closeness(cosines, nearest)
        return error(task.head(model.decode(scores)), task, rows) + penalty

    _descend(model.parameters(), loss, task, steps, seed, advance)


def fit_decoder(
    model: Bottleneck, task: Task, steps: int, seed: int, advance: Advance, subsets: Subsets | None = None
) -> None:
    """Trains the decoder in place, on all concepts or on those that `subsets` draws."""

    def loss(rows: Tensor, generator: torch.Generator) -> Tensor:
        with torch.no_grad():
            scores, _ = model.read(task.activations(rows))
        kept = None if subsets is None else subsets(len(rows), generator).to(task.device)
        return error(task.head(model.decode(scores, kept)), task, rows)

    _descend([model.first, model.bias, model.withheld, model.second], loss, task, steps, seed, advance)


@torch.enable_grad()
def _descend(
    parameters: Iterable[Tensor],
    loss: Callable[[Tensor, torch.Generator], Tensor],
    task: Task,
    steps: int,
    seed: int,
    advance: Advance,
) -> None:
    """Adam, with a rate that falls to zero so that the last batch does not decide the result."""
    generator = torch.Generator().manual_seed(seed)
    optimiser = torch.optim.Adam(parameters, RATE, fused=True)
    for step, rows in zip(range(steps), _shuffled(task, generator), strict=False):
        optimiser.param_groups[0]["lr"] = RATE * (1 - step / steps)
        optimiser.zero_grad()
        loss(rows, generator).backward()
        optimiser.step()
        advance(1)


def _shuffled(task: Task, generator: torch.Generator) -> Iterator[Tensor]:
    """Full batches of training rows, without end."""
    rows, size = task.split.train, task.training_batch_size
    while True:
        yield from rows[torch.randperm(len(rows), generator=generator)].split(size)[: len(rows) // size]
