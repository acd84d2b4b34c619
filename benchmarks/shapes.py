"""Three ways to feed images of many shapes: stretching, a few input shapes, and padding into one canvas.

An object's vector is the mean whitened activation under its mask. Its neighbours come from other images.
"""

import sys
import time

import numpy as np
import torch
from common import COCO, COCO_IMAGES, HALF_SIZE, table
from PIL import Image
from pycocotools.coco import COCO as Labels
from torch.nn import functional as F

from conceptlens.models.network import open_network

MODEL, LAYERS = "timm:resnet18.a1_in1k", ["layer3", "layer4"]
IMAGES = int(sys.argv[1]) if len(sys.argv) > 1 else 300
NEIGHBOURS = 5
#: The colour that normalisation turns into zero.
GREY = (124, 116, 104)


def stretched(network, picture):
    return network.resize(picture), (1, 1)


def in_few_shapes(network, picture):
    return network.resize(picture, network.input_size(picture.size[::-1])), (1, 1)


def padded_to(side):
    def padded(network, picture):
        """Also gives the share of the canvas's height and width that the image fills."""
        width, height = (round(each * side / max(picture.size)) for each in picture.size)
        canvas = Image.new("RGB", (side, side), GREY)
        canvas.paste(picture.resize((width, height), Image.Resampling.BILINEAR))
        return network.resize(canvas, (side, side)), (height / side, width / side)

    return padded


WAYS = {
    "stretched to 240x320": stretched,
    "a few shapes": in_few_shapes,
    "padded to 288x288 (about the same area)": padded_to(288),
    "padded to 320x320 (the same scale at 4:3)": padded_to(320),
}


def cell_shares(masks, filled, grid):
    """objects × cells: how much of each cell each mask covers. The image fills a part of the grid."""
    height, width = (round(side / share) for side, share in zip(masks.shape[1:], filled, strict=True))
    on_canvas = F.pad(masks, (0, width - masks.shape[2], 0, height - masks.shape[1]))
    return F.adaptive_avg_pool2d(on_canvas, grid.shape[1:]).flatten(1)


def whitened(vectors, cells):
    """By the covariance of the cells, with a little added to each variance."""
    covariance = torch.cov(cells.T).double()
    values, directions = torch.linalg.eigh(covariance)
    return (vectors - cells.mean(0)).double() @ directions / (values + 0.01 * values.mean()).sqrt()


def neighbours(vectors, images):
    unit = F.normalize(vectors)
    return (unit @ unit.T).masked_fill(images[:, None] == images, -2).topk(NEIGHBOURS).indices


def scenes():
    """Each image with its objects' masks, at a quarter of its size, and their classes."""
    labels = Labels(COCO)
    for image in labels.loadImgs(sorted(labels.getImgIds())[:IMAGES]):
        if objects := labels.loadAnns(labels.getAnnIds(image["id"], iscrowd=False)):
            masks = F.avg_pool2d(torch.tensor(np.stack(list(map(labels.annToMask, objects)))).float(), 4)
            picture = Image.open(COCO_IMAGES / image["file_name"]).convert("RGB")
            yield picture, masks, [each["category_id"] for each in objects]


def measure(name, network, data):
    seconds, vectors, cells = 0.0, {layer: [] for layer in LAYERS}, {layer: [] for layer in LAYERS}
    for picture, masks, _ in data:
        start = time.process_time()
        pixels, filled = WAYS[name](network, picture)
        grids = network.grids(pixels[None], LAYERS)
        seconds += time.process_time() - start
        for layer, [grid] in grids.items():
            shares = cell_shares(torch.cat([masks, torch.ones_like(masks[:1])]), filled, grid)
            vectors[layer].append(F.normalize(shares[:-1], p=1) @ grid.flatten(1).T)
            cells[layer].append(grid.flatten(1).T[shares[-1] > 0.5])
    classes = torch.tensor([each for *_, found in data for each in found])
    images = torch.tensor([index for index, (*_, found) in enumerate(data) for _ in found])
    portrait = torch.tensor([picture.height > picture.width for picture, *_ in data])[images]
    row = {"input": name, "CPU ms an image": round(1000 * seconds / len(data))}
    for layer in LAYERS:
        nearest = neighbours(whitened(torch.cat(vectors[layer]), torch.cat(cells[layer])), images)
        row[f"precision@5, {layer}"] = (classes[nearest] == classes[:, None]).float().mean().item()
        row[f"portrait neighbours of portraits, {layer}"] = portrait[nearest[portrait]].float().mean().item()
    return row | {"objects": len(classes), "in portraits": portrait.float().mean().item()}


if __name__ == "__main__":
    data = list(scenes())
    with open_network(MODEL, size=HALF_SIZE, device="cpu") as network:
        table([measure(name, network, data) for name in WAYS])
