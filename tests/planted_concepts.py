"""Grids with known concepts: one for each class, one that says nothing about the class, and a background."""

import torch

from conceptlens.concepts.discovery.task import Task, split_rows


def planted_task(classes=4, images=400, channels=32, side=4, seed=0):
    """Returns the task and the true directions: the classes', then the irrelevant one, then the background.

    An image shows its class's concept in two positions, and every other image the irrelevant one in three.
    """
    generator = torch.Generator().manual_seed(seed)
    truth = torch.linalg.qr(torch.randn(channels, classes + 2, generator=generator)).Q.T
    labels = torch.arange(images) % classes
    kinds = torch.full((images, side * side), classes + 1)
    kinds[:, :2] = labels[:, None]
    kinds[torch.rand(images, generator=generator) < 0.5, 2:5] = classes
    kinds = kinds.gather(1, torch.rand(kinds.shape, generator=generator).argsort(1))
    activations = truth[kinds] + 0.03 * torch.randn(images, side * side, channels, generator=generator)
    grids = activations.unflatten(1, (side, side)).permute(0, 3, 1, 2)

    def head(grids):
        return 3 * grids.sum((2, 3)) @ truth[:classes].T.to(grids)

    return Task(grids, head(grids), labels, head, split_rows(labels, seed)), truth
