"""Where the concepts start: clusters of positions, with more weight on those that decide the prediction."""

import warnings
from math import ceil

import torch
from torch import Tensor
from torch.nn.functional import normalize

from conceptlens.concepts.discovery.task import SAMPLED_POSITIONS, Task

BATCHES = 8


@torch.enable_grad()
def sample_directions(task: Task, seed: int = 0) -> Tensor:
    """Unit activations, one a row: half drawn evenly, and half by their squared effect on the top logit.

    Without the second half, a small object that decides the class would get no cluster of its own.
    """
    generator = torch.Generator().manual_seed(seed)
    train = task.split.train
    batches = train[torch.randperm(len(train), generator=generator)].split(task.batch_size)[:BATCHES]
    each, drawn = ceil(SAMPLED_POSITIONS / sum(map(len, batches))), []
    for rows in batches:
        activations = task.activations(rows).requires_grad_()
        logits = task.head(activations.permute(0, 3, 1, 2))
        (gradient,) = torch.autograd.grad((logits.amax(1) - logits.mean(1)).sum(), activations)
        activations = activations.detach()
        effects = (gradient * (activations - task.positions.mean(0))).sum(-1).flatten(1).cpu().double()
        weights = normalize(effects.square(), p=1, eps=1e-100) + 1 / effects.shape[1]
        places = torch.multinomial(weights, each, replacement=True, generator=generator)
        drawn.append(activations.flatten(1, 2).cpu()[torch.arange(len(rows))[:, None], places].flatten(0, 1))
    return normalize(torch.cat(drawn), dim=1)


def starting_concepts(task: Task, directions: Tensor, count: int, seed: int = 0) -> Tensor:
    """k-means centres, less the layer's mean direction, which every position shares."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    clustering = KMeans(count, n_init=1, max_iter=25, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # duplicates go later
        centres = clustering.fit(directions.numpy()).cluster_centers_
    return torch.from_numpy(centres) - normalize(task.positions, dim=1).mean(0).cpu()
