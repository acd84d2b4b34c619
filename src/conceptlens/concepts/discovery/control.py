"""The control for completeness: as many random directions, with a decoder that is trained as long."""

import torch
from torch.nn.functional import normalize

from conceptlens.concepts.discovery.bottleneck import Bottleneck
from conceptlens.concepts.discovery.task import Task
from conceptlens.concepts.discovery.training import fit_decoder
from conceptlens.progress import bar


def random_directions(model: Bottleneck, task: Task, steps: int, seed: int = 0) -> Bottleneck:
    """In many channels a random direction hardly ever passes β, which would make the control easy to beat.

    So its threshold is lowered, at most to 0, until the directions pass it as often as the concepts do.
    """
    generator = torch.Generator().manual_seed(seed)
    directions = normalize(torch.randn(model.directions.shape, generator=generator), dim=1)
    with torch.no_grad():
        silent = (model.read(task.positions)[0] == 0).float().mean().cpu()
    cosines = normalize(task.positions, dim=1).cpu() @ directions.T
    threshold = cosines.quantile(silent).clamp(0, model.threshold).item()
    control = Bottleneck(task, directions, threshold, seed)
    with bar("Control with random directions", steps) as advance:
        fit_decoder(control, task, steps, seed, advance)
    return control
