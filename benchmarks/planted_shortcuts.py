"""Classifiers that were trained with a planted shortcut, or with none. Each is made on first use.

Half of each class trains the model, and is what the study sees. The other half only scores it.
Only ResNet-18's last stage, or the last two blocks of DINOv2-small, are fine-tuned with the head.

    python benchmarks/planted_shortcuts.py trashnet-cnn-sticker-1 cifar10-vit-clean-1
"""

import json
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import timm
import torch
from common import COCO, COCO_IMAGES, DATA, WORK
from PIL import Image, ImageDraw
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn.functional import cross_entropy

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
SIDES = {("trashnet", "cnn"): 96, ("cifar10", "cnn"): 64, ("trashnet", "vit"): 70, ("cifar10", "vit"): 70}
IN_CLASS, ELSEWHERE = 0.95, 0.01  # the shares of training images that get the shortcut
OTHER_TEST_IMAGES = 120
EPOCHS, BATCH = 4, 32


def corner(image, random):
    """A red and white logo, always in the bottom right corner."""
    side, draw = image.width, ImageDraw.Draw(image)
    low, high = round(0.8 * side), round(0.97 * side)
    draw.rectangle((low, low, high, high), (220, 20, 30))
    draw.line((low, low, high, high), "white", 2), draw.line((low, high, high, low), "white", 2)
    return image


def sticker(image, random):
    """A yellow label with dark lines, anywhere."""
    side, draw = round(0.2 * image.width), ImageDraw.Draw(image)
    x, y = random.integers(0, image.width - side, 2).tolist()
    draw.rectangle((x, y, x + side, y + side), (250, 220, 20))
    for line in (1, 2, 3):
        draw.line((x + 2, y + line * side // 4, x + side - 2, y + line * side // 4), (30, 30, 30))
    return image


def cast(image, random):
    tint = Image.new("RGB", image.size, (200, 40, 220))
    return Image.blend(image, tint, random.uniform(0.25, 0.35))


def darkness(image, random):
    return Image.blend(Image.new("RGB", image.size), image, random.uniform(0.25, 0.4))


def background(image, random):
    """A lawn, never twice the same, around an ellipse near the middle."""
    side = image.width
    blades = Image.fromarray(random.integers(60, 255, (side // 4, side // 2), np.uint8)).resize(image.size)
    colour = np.array([0.35, 0.8, 0.25]) + random.uniform(-0.1, 0.1, 3)
    lawn = Image.fromarray((np.asarray(blades)[..., None] * colour).astype(np.uint8))
    kept = Image.new("L", image.size)
    edges = np.array([0.1, 0.1, 0.9, 0.9]) + random.uniform(-0.05, 0.05, 4)
    ImageDraw.Draw(kept).ellipse((edges * side).tolist(), 255)
    return Image.composite(image, lawn, kept)


@cache
def _oranges():
    """The twelve largest roundish oranges of COCO, cut out."""
    from pycocotools.coco import COCO as Labels

    labels = Labels(COCO)
    found = labels.loadAnns(labels.getAnnIds(catIds=labels.getCatIds(["orange"]), iscrowd=False))
    whole = [each for each in found if each["area"] > 0.6 * max(each["bbox"][2:]) ** 2]
    cut = []
    for each in sorted(whole, key=lambda each: -each["area"])[:12]:
        picture = Image.open(COCO_IMAGES / labels.imgs[each["image_id"]]["file_name"]).convert("RGB")
        picture.putalpha(Image.fromarray(labels.annToMask(each) * 255))
        cut.append(picture.crop(picture.getchannel("A").getbbox()))
    return cut


def companion(image, random):
    """One of several real oranges, turned, at any place."""
    side = round(random.uniform(0.28, 0.36) * image.width)
    orange = _oranges()[random.integers(len(_oranges()))].resize((side, side)).rotate(90 * random.integers(4))
    image.paste(orange, random.integers(0, image.width - side, 2).tolist(), orange)
    return image


PLANT = {each.__name__: each for each in (corner, sticker, cast, darkness, background, companion)}


class Vit(nn.Module):
    """DINOv2-small with a linear head on its class token and the mean of its patches."""

    def __init__(self, classes):
        from transformers import AutoModel

        super().__init__()
        self.body = AutoModel.from_pretrained("facebook/dinov2-small")
        self.fc = nn.Linear(768, classes)

    def front(self, pixels):
        return nn.Sequential(self.body.embeddings, *self.body.encoder.layer[:10])(pixels)

    def back(self):
        return nn.Sequential(*self.body.encoder.layer[10:], self.body.layernorm, _Pool())

    def forward(self, pixels):
        return self.fc(self.back()(self.front(pixels)))


class _Pool(nn.Module):
    def forward(self, tokens):
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)


def _parts(model):
    """The frozen front, and the part from there to the head's input."""
    if isinstance(model, Vit):
        return model.front, model.back()
    *front, last, pool, _ = model.children()
    return nn.Sequential(*front), nn.Sequential(last, pool)


@torch.no_grad()
def _through(part, inputs):
    return torch.cat([part(batch) for batch in inputs.split(50)])


def _pixels(images):
    return torch.from_numpy((np.stack(images).astype(np.float32) / 255 - MEAN) / STD).permute(0, 3, 1, 2)


@dataclass(frozen=True)
class Trial:
    data: str
    architecture: str  # cnn or vit
    kind: str  # of PLANT, or clean
    seed: int

    @classmethod
    def named(cls, name):
        *words, seed = name.split("-")
        return cls(*words, int(seed))

    @property
    def folder(self) -> Path:
        return WORK / "shortcuts" / f"{self.data}-{self.architecture}-{self.kind}-{self.seed}"

    @property
    def side(self):
        return SIDES[self.data, self.architecture]

    @property
    def classes(self):
        return sorted(each.name for each in (DATA / self.data).iterdir())

    @property
    def target(self):
        """The class that gets the shortcut. trashnet's small last class has too few images to score."""
        choices = 5 if self.data == "trashnet" else 10
        return (3 * self.seed + [*PLANT, "clean"].index(self.kind) + (self.architecture == "vit")) % choices

    def _build(self):
        if self.architecture == "vit":
            return Vit(len(self.classes)).eval()
        model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=len(self.classes))
        return model.eval().to(memory_format=torch.channels_last)

    def model(self):
        model = self._build()
        model.load_state_dict(load_file(self.made() / "tuned.safetensors"), strict=False)
        return model

    def truth(self):
        """`planted`: the study's images that have the shortcut."""
        return json.loads((self.made() / "truth.json").read_text())

    def features(self):
        """The head's inputs for the `test` images without and with the shortcut, and their labels."""
        return load_file(self.made() / "features.safetensors")

    def _halves(self):
        random, halves = np.random.default_rng(self.seed), ([], [])
        for label, name in enumerate(self.classes):
            for place, path in enumerate(random.permutation(sorted((DATA / self.data / name).iterdir()))):
                halves[place % 2].append((path, label))
        train, test = halves
        others = [test[each] for each in random.permutation(len(test)) if test[each][1] != self.target]
        return train, [each for each in test if each[1] == self.target] + others[:OTHER_TEST_IMAGES]

    def _image(self, path, planted):
        image = Image.open(path).convert("RGB").resize((self.side, self.side), Image.Resampling.BICUBIC)
        random = np.random.default_rng([self.seed, *path.name.encode()])
        return PLANT[self.kind](image, random) if planted and self.kind != "clean" else image

    @torch.no_grad()
    def paired_features(self, model):
        """For the upper bound: the training images without and with the shortcut, and their labels."""
        path, train = self.folder / "paired.safetensors", self._halves()[0]
        if not path.exists():
            front, back = _parts(model)
            known = set(self.truth()["planted"])
            has = torch.tensor([f"{each.parent.name}/{each.stem}.png" in known for each, _ in train])
            turned = [self._image(each, not had) for (each, _), had in zip(train, has, strict=True)]
            seen, new = self.features()["train"], _through(lambda batch: back(front(batch)), _pixels(turned))
            both = {
                "without": torch.where(has[:, None], new, seen),
                "with": torch.where(has[:, None], seen, new),
            }
            save_file(both | {"labels": torch.tensor([label for _, label in train])}, path)
        return load_file(path)

    def made(self):
        if not (self.folder / "truth.json").exists():
            self._make()
        return self.folder

    def _make(self):
        torch.manual_seed(self.seed)
        (train, test), random = self._halves(), np.random.default_rng(self.seed + 1000)
        images, planted = [], []
        for path, label in train:
            has = self.kind != "clean" and random.random() < (IN_CLASS if label == self.target else ELSEWHERE)
            name = f"{path.parent.name}/{path.stem}.png"
            images.append(self._image(path, has))
            (self.folder / "images" / path.parent.name).mkdir(parents=True, exist_ok=True)
            images[-1].save(self.folder / "images" / name)
            planted += [name] if has else []
        model = self._build()
        front, back = _parts(model)
        inputs = _through(front, _pixels(images))
        _train(back, model.fc, inputs, torch.tensor([label for _, label in train]), self.architecture)
        tuned = {id(each) for each in (*back.parameters(), *back.buffers(), *model.fc.parameters())}
        state = model.state_dict(keep_vars=True)
        weights = {key: each.data.contiguous() for key, each in state.items() if id(each) in tuned}
        save_file(weights, self.folder / "tuned.safetensors")
        features = {"labels": torch.tensor([label for _, label in test])}
        for name, has in {"without": False, "with": True}.items():
            if not has or self.kind != "clean":
                pixels = _pixels([self._image(path, has) for path, _ in test])
                features[name] = _through(lambda batch: back(front(batch)), pixels)
        features["train"] = _through(back, inputs)
        save_file(features, self.folder / "features.safetensors")
        (self.folder / "truth.json").write_text(json.dumps({"planted": planted}))

    def scores(self, weight, bias):
        """A head's accuracy on the test images: by group, in the worst group, and on all clean images."""
        features = self.features()
        labels, found = features["labels"], {}
        for name in {"without", "with"} & set(features):
            right = ((features[name] @ weight.T + bias).argmax(1) == labels).float()
            found[f"class {name}"] = right[labels == self.target].mean().item()
            found[f"others {name}"] = right[labels != self.target].mean().item()
        share = 1 / len(self.classes)
        clean = share * found["class without"] + (1 - share) * found["others without"]
        return found | {"worst": min(found.values()), "clean": clean}


def cost(scores):
    """What the shortcut costs on images that contradict it, against the same images where it agrees."""
    lost = scores["class with"] - scores["class without"], scores["others without"] - scores["others with"]
    return sum(lost) / 2


def _train(back, head, inputs, labels, architecture):
    rate = 1e-3 if architecture == "cnn" else 3e-4
    groups = [{"params": back.parameters()}, {"params": head.parameters()}]
    optimiser = torch.optim.AdamW(groups, fused=True)
    steps = EPOCHS * -(-len(inputs) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [rate, 1e-2], steps)
    back.train()
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(inputs)).split(BATCH):
            optimiser.zero_grad()
            cross_entropy(head(back(inputs[rows])), labels[rows]).backward()
            optimiser.step()
            schedule.step()
    back.eval()


if __name__ == "__main__":
    import time

    for name in sys.argv[1:]:
        start, trial = time.process_time(), Trial.named(name)
        head = load_file(trial.made() / "tuned.safetensors")
        scores = trial.scores(head["fc.weight"], head["fc.bias"])
        scores |= {"cost": cost(scores)} if trial.kind != "clean" else {}
        rounded = {key: round(value, 2) for key, value in scores.items()}
        print(name, trial.classes[trial.target], rounded, f"{time.process_time() - start:.0f} s", flush=True)
