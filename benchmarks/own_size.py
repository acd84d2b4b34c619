"""DETR's detections through conceptlens against those through its own processor, and what they cost."""

import time

import torch
from common import COCO_IMAGES, DETR, table
from PIL import Image
from torchvision.ops import box_iou
from transformers import AutoImageProcessor

from conceptlens.models.network import open_network

IMAGES, CONFIDENT = 10, 0.5


def cpu_seconds(work, *arguments):
    start = time.process_time()
    return work(*arguments), time.process_time() - start


@torch.no_grad()
def compare(network, processor, path):
    picture = Image.open(path).convert("RGB")
    inputs = processor(picture, return_tensors="pt")
    [own] = processor.post_process_object_detection(network.module(**inputs), threshold=CONFIDENT)
    batch = network.resize(picture, network.input_size(picture.size[::-1]))[None]
    (_, [ours]), seconds = cpu_seconds(network.grids_and_predictions, batch, network.default_layers())
    _, bare_seconds = cpu_seconds(network.predict, batch)

    same_class = own["labels"][:, None] == torch.tensor(ours.labels)
    overlaps, partners = (box_iou(own["boxes"].clamp(0, 1), torch.tensor(ours.boxes)) * same_class).max(1)
    differences = (own["scores"] - torch.tensor(ours.scores)[partners]).abs()
    return {
        "its size": "{}x{}".format(*inputs["pixel_values"].shape[2:]),
        "our size": "{}x{}".format(*batch.shape[2:]),
        "its detections": len(own["scores"]),
        "ours": int((ours.scores > CONFIDENT).sum()),
        "lowest IoU": min(overlaps.tolist(), default=1.0),
        "largest difference in score": max(differences.tolist(), default=0.0),
        "with grids / folded pass alone": seconds / bare_seconds,
    }


if __name__ == "__main__":
    processor = AutoImageProcessor.from_pretrained(DETR.removeprefix("hf:"))
    with open_network(DETR, own_size=True, device="cpu") as network:
        table([compare(network, processor, path) for path in sorted(COCO_IMAGES.iterdir())[:IMAGES]])
