"""A small seeded network and a few scenes, for tests of everything but what a trained model sees."""

import json
import shutil

import numpy as np
import torch
from torch import nn

import conceptlens as cl
from conceptlens.data.scenes import draw_scenes

MODEL = f"{__file__}:network"
OPTIONS = {"size": (96, 104), "mean": [0.5] * 3, "std": [0.25] * 3, "layers": ["2", "4"]}
ARGUMENTS = ["--size", "96x104", "--mean", "0.5,0.5,0.5", "--std", "0.25,0.25,0.25", "--layers", "2,4"]


def network(seed=0):
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        first, second, third = (
            nn.Conv2d(3, 12, 3, 2, 1),
            nn.Conv2d(12, 16, 3, 2, 1),
            nn.Conv2d(16, 24, 3, 2, 1),
        )
    return nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), third)


def fit(labels, out, model=MODEL, **options):
    return cl.fit(model, labels, out, **OPTIONS | options)


def scenes(folder, count=30):
    return draw_scenes(folder, count).labels


def copy(labels, folder, edit=lambda content: None):
    """Copies the labels and their images, and lets `edit` change the COCO content."""
    shutil.copytree(labels.parent, folder, dirs_exist_ok=True)
    content = json.loads(labels.read_text())
    edit(content)
    (folder / labels.name).write_text(json.dumps(content))
    return folder / labels.name


def assert_same(a, b, tolerance=1e-5):
    assert a.folder.samples["key"].tolist() == b.folder.samples["key"].tolist()
    for layer in a.layers:
        for name in ("vectors", "filters"):
            assert np.allclose(*(getattr(s.folder.fits(layer), name) for s in (a, b)), atol=tolerance)
        for name in ("iou", "control_iou"):
            values = [getattr(s.folder.fits(layer), name) for s in (a, b)]
            assert np.allclose(*values, atol=0.02, equal_nan=True)
