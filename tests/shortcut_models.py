"""Small models that take a known shortcut, and images for them."""

import json

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import nn
from torch.nn.functional import cross_entropy, interpolate

SIDE = 48
CLASSES = ["=bars", "dots", "rows"]
OPTIONS = {"size": (SIDE, SIDE), "mean": [0.5] * 3, "std": [0.25] * 3}
YELLOW = (255, 230, 0)


def ground(random):
    """Greyish clouds, which differ enough for each image to be a group of its own."""
    clouds = random.integers(70, 190, (6, 6, 1)) + random.integers(-8, 8, (6, 6, 3))
    return Image.fromarray(clouds.astype(np.uint8)).resize((SIDE, SIDE), Image.Resampling.BICUBIC)


def photo(label, shortcut, random):
    """A round object whose texture is its class."""
    y, x = np.indices((SIDE, SIDE))
    texture = [x % 2, (x + y) % 2, y % 2][label] - 0.5
    inside = np.hypot(*(np.array([y, x]).T - random.integers(21, 27, 2)).T) < 14
    pixels = np.asarray(ground(random)) + (30 * texture * inside)[..., None]
    if shortcut == "patch":
        top, left = random.integers(0, SIDE - 8, 2)
        pixels[top : top + 8, left : left + 8] = YELLOW
    elif shortcut == "colour":
        pixels *= 0.45
    elif shortcut == "surroundings":
        pixels[~inside] *= [0.3, 1.2, 0.3]
    return pixels.clip(0, 255).astype(np.uint8)


def tensor(images):
    return (torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 255 - 0.5) / 0.25


def classifier():
    def block(inputs, outputs, stride):
        convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, padding_mode="replicate")
        return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())

    blocks = block(3, 12, 2), block(12, 24, 2), block(24, 32, 1)
    return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 3))


def planted(folder, shortcut, per_class=40):
    """Writes class folders and makes a model. Most `dots` have the shortcut, and so does one other image.

    Returns the model and the names of those images.
    """
    random, names = np.random.default_rng(0), set()
    labels = np.repeat([0, 1, 2], per_class)
    for number, label in enumerate(labels):
        has = shortcut and (number == 0 or (label == 1 and number % 10 > 0))
        name = f"{CLASSES[label]}/{random.bytes(4).hex()}.png"
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(photo(label, has and shortcut, random)).save(folder / name)
        names |= {name} if has else set()
    # So small a task is learned without any shortcut. So the model learns to see it, and is then wired to it.
    has, labels = np.arange(120) % 2 if shortcut else np.zeros(120), torch.arange(120) % 3
    inputs = tensor(
        [photo(label, each and shortcut, random) for label, each in zip(labels, has, strict=True)]
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model, sees = classifier(), nn.Linear(32, 1)
        optimiser = torch.optim.Adam([*model.parameters(), *sees.parameters()], 0.01)
        for _ in range(60):
            features = model[:5](inputs[rows := torch.randperm(120)[:16]])
            missed = (sees(features)[:, 0] - torch.tensor(has)[rows]).square().mean()
            optimiser.zero_grad()
            (cross_entropy(model[5](features), labels[rows]) + 3 * missed).backward()
            optimiser.step()
    if shortcut:
        model[5].weight.data[1] += 20 * sees.weight.data[0]
        model[5].bias.data[1] += 20 * sees.bias.data[0]
    return model.eval(), names


@torch.no_grad()
def accuracy(model, label, shortcut):
    """On new images."""
    random = np.random.default_rng(1)
    return (
        (model(tensor([photo(label, shortcut, random) for _ in range(30)])).argmax(1) == label).float().mean()
    )


class Segmenter(nn.Module):
    """It finds magenta objects, and takes them for boats wherever the image has something yellow."""

    def __init__(self):
        super().__init__()
        self.colours = nn.Sequential(nn.Conv2d(3, 2, 1), nn.ReLU(), nn.AvgPool2d(4))
        self.colours[0].weight.data = torch.tensor([[1.0, -2, 1], [1, 1, -2]])[..., None, None] / 4
        self.colours[0].bias.data = torch.tensor([-1.0, -1.0])

    def forward(self, pixels):
        magenta, yellow = self.colours(pixels).split(1, 1)
        context = 0.2 * (yellow.amax((2, 3), keepdim=True) - 0.3)
        logits = torch.cat([0 * magenta + 0.5, magenta + context, magenta - context], 1)
        return interpolate(logits, scale_factor=4)


def harbours(folder, count=60):
    """COCO labels of boats, each with a yellow buoy, and of cars."""
    random, images, annotations = np.random.default_rng(0), [], []
    for number in range(count):
        image, name = ground(random), f"{random.bytes(4).hex()}.png"
        x, y, left = random.integers(2, 32), random.integers(24, 34), random.integers(0, 38)
        ImageDraw.Draw(image).rectangle((x, y, x + 12, y + 12), (255, 0, 255))
        if number % 2:
            ImageDraw.Draw(image).rectangle((left, 4, left + 8, 12), YELLOW)
        image.save(folder / name)
        images.append({"id": number, "file_name": name, "height": SIDE, "width": SIDE})
        outline = np.array([x, y, x + 13, y, x + 13, y + 13, x, y + 13]).tolist()
        shape = {"bbox": [*outline[:2], 13, 13], "segmentation": [outline]}
        annotations.append({"id": number, "image_id": number, "category_id": 2 - number % 2} | shape)
    categories = [{"id": 1, "name": "boat"}, {"id": 2, "name": "car"}]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "instances.json").write_text(json.dumps(content))
    return folder / "instances.json", {each["file_name"] for each in images[1::2]}
