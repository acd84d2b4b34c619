"""The small classifiers of the discovery and naming benchmarks, trained with fixed seeds on first use.

Half of each class trains a classifier. The benchmarks see only the other half.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import timm
import torch
from common import DATA, WORK
from PIL import Image, ImageEnhance
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.functional import cross_entropy

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
TRAINING_IMAGES = 50
BRIGHTNESS = {"pets": {"cat": 0.45, "dog": 1.5}, "darker-pets": {"cat": 0.25, "dog": 1.5}}


def cifar10():
    """A pretrained ResNet-50, as in the paper, with a new head."""
    return timm.create_model("resnet50.a1_in1k", pretrained=True, num_classes=10)


def mnist():
    """Three convolutions of 32, 64 and 128 channels, as in the paper."""

    def block(inputs, outputs):
        return nn.Sequential(nn.Conv2d(inputs, outputs, 5, padding=2), nn.BatchNorm2d(outputs), nn.ReLU())

    model = nn.Sequential()
    model.block1, model.pool1 = block(3, 32), nn.MaxPool2d(2)
    model.block2, model.pool2 = block(32, 64), nn.MaxPool2d(2)
    model.block3 = block(64, 128)
    model.head = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10))
    return model


def pets():
    """A small ConvMixer."""
    return timm.models.ConvMixer(dim=48, depth=3, kernel_size=5, patch_size=4, num_classes=2)


@dataclass(frozen=True)
class Classifier:
    model: nn.Module
    size: int
    held_out: Path  # class folders of the images that it was not trained on
    accuracy: float

    @property
    def options(self):
        return {"size": (self.size, self.size), "mean": MEAN, "std": STD}


def classifier(name):
    build, size, train = {
        "cifar10": (cifar10, 128, _train_head),
        "mnist": (mnist, 28, _train_all),
        **dict.fromkeys(BRIGHTNESS, (pets, 64, _train_all)),
    }[name]
    folder = WORK / "classifiers" / name
    weights = folder / "weights.safetensors"
    torch.manual_seed(0)
    model = build()
    if not weights.exists():
        _write_images(name, folder)
        train(model, *load(folder / "train", size))
        save_file({key: value.contiguous() for key, value in model.state_dict().items()}, weights)
    model.load_state_dict(load_file(weights))
    return Classifier(model.eval(), size, folder / "held-out", accuracy(model, folder / "held-out", size))


def load(folder, size):
    """Normalised images, and their labels in the order of the folders' names."""
    paths = sorted(folder.glob("*/*"))
    resized = [
        Image.open(path).convert("RGB").resize((size, size), Image.Resampling.BILINEAR) for path in paths
    ]
    pixels = (np.stack(resized, dtype=np.float32) / 255 - np.float32(MEAN)) / np.float32(STD)
    labels = np.unique([path.parent.name for path in paths], return_inverse=True)[1]
    return torch.from_numpy(pixels).permute(0, 3, 1, 2), torch.from_numpy(labels)


@torch.no_grad()
def accuracy(model, folder, size):
    images, labels = load(folder, size)
    predictions = torch.cat([model.eval()(batch).argmax(1) for batch in images.split(50)])
    return (predictions == labels).float().mean().item()


def _write_images(name, folder):
    """For the pets, CIFAR-10's cats are darkened and its dogs brightened; `unbiased` has them as they are."""
    factors = BRIGHTNESS.get(name)
    sources = [DATA / "cifar10" / each for each in factors] if factors else (DATA / name).iterdir()
    for source in sources:
        for number, path in enumerate(sorted(source.iterdir())):
            target = folder / ("train" if number < TRAINING_IMAGES else "held-out") / source.name
            target.mkdir(parents=True, exist_ok=True)
            if not factors:
                shutil.copyfile(path, target / path.name)
                continue
            ImageEnhance.Brightness(Image.open(path)).enhance(factors[source.name]).save(
                target / f"{path.stem}.png"
            )
            if number >= TRAINING_IMAGES:
                (folder / "unbiased" / source.name).mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, folder / "unbiased" / source.name / path.name)


@torch.no_grad()
def _train_head(model, images, labels):
    from sklearn.linear_model import LogisticRegression

    batches = torch.cat([images, images.flip(3)]).split(50)
    features = torch.cat([model.eval().forward_features(batch).mean((2, 3)) for batch in batches])
    head = LogisticRegression(max_iter=1000).fit(features.numpy(), labels.repeat(2).numpy())
    model.fc.weight.copy_(torch.from_numpy(head.coef_))
    model.fc.bias.copy_(torch.from_numpy(head.intercept_))


def _train_all(model, images, labels, epochs=20, batch_size=25):
    optimiser = torch.optim.AdamW(model.train().parameters(), weight_decay=0.0005)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.005, epochs * len(images) // batch_size)
    for _ in range(epochs):
        for rows in torch.randperm(len(images)).split(batch_size):
            shifted = images[rows].roll(torch.randint(-2, 3, (2,)).tolist(), (2, 3))
            optimiser.zero_grad()
            cross_entropy(model(shifted), labels[rows]).backward()
            optimiser.step()
            schedule.step()
