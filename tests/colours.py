"""A classifier that tells red, green and blue squares apart, and images for it."""

import numpy as np
import torch
from PIL import Image
from torch import nn

COLOURS = {"blue": (30, 30, 230), "green": (30, 230, 30), "red": (230, 30, 30)}
OPTIONS = {"size": (32, 32), "mean": (0.5, 0.5, 0.5), "std": (0.5, 0.5, 0.5)}


def classifier():
    """Its logits are in the order of `COLOURS`."""
    model = nn.Sequential()
    model.patches = nn.Sequential(nn.Conv2d(3, 6, 8, stride=8, bias=False), nn.ReLU())
    model.mix = nn.Sequential(nn.Conv2d(6, 6, 1, bias=False), nn.ReLU())
    model.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(6, 3, bias=False))
    with torch.no_grad():
        model.patches[0].weight.copy_(torch.cat([torch.eye(3), -torch.eye(3)])[:, :, None, None] / 64)
        model.mix[0].weight.copy_(torch.eye(6)[:, :, None, None])
        model.head[2].weight.copy_(30 * torch.eye(6)[[2, 1, 0]])
    return model


def write_images(folder, each=24, names=tuple(COLOURS), seed=0):
    """A coloured square on dark noise, in a class folder for each colour."""
    rng = np.random.default_rng(seed)
    for name, colour in zip(names, COLOURS.values(), strict=True):
        (folder / name).mkdir(parents=True)
        for number in range(each):
            pixels = rng.integers(20, 80, (32, 32, 3), dtype=np.uint8)
            y, x = 8 * rng.integers(3, size=2)
            pixels[y : y + 16, x : x + 16] = colour
            Image.fromarray(pixels).save(folder / name / f"{number}.png")
    return folder
