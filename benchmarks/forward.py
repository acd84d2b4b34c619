"""What reading grids costs beside the bare forward pass, and what bfloat16 gains and loses."""

import time
from contextlib import suppress

import torch
from common import COCO, DETR, EFFICIENTNET, table

from conceptlens.data.images import list_images, read_image
from conceptlens.models.network import open_network

MODELS = [EFFICIENTNET, DETR, "hf:google/vit-base-patch16-224"]
IMAGES, REPEATS = 4, 3


class Stop(Exception):
    pass


def stop(*_):
    raise Stop


@torch.no_grad()
def bare(network, pixels, layer):
    """Channels-last, on input that is already normalised, and stopped at the same layer."""
    with network.catalogue.tap(layer).output.module.register_forward_hook(stop):
        for part in pixels.split(network.batch_size):
            with suppress(Stop):
                network.module(part)


def seconds(work, device):
    start = time.perf_counter()
    work()
    torch.zeros(1, device=device).item()  # waits for a GPU
    return time.perf_counter() - start


def measure(model):
    pictures = [read_image(path) for path in sorted(list_images(COCO.parent))[:IMAGES]]
    with open_network(model) as full, open_network(model, precision="bf16") as half:
        images, layers = torch.stack([full.resize(each) for each in pictures]), full.default_layers()
        pixels = full.feed.pixels(images)
        works = [
            lambda: bare(full, pixels, layers[-1]),
            lambda: full.grids(images, layers),
            lambda: half.grids(images, layers),
        ]
        exact, rough = works[1](), works[2]()
        rounds = [[seconds(work, full.device) for work in works] for _ in range(REPEATS)]
    plain, fp32, bf16 = map(min, zip(*rounds, strict=True))
    return {
        "model": model,
        "bare pass, ms": round(1000 * plain / IMAGES),
        "grids / bare": fp32 / plain,
        "bf16 speed-up": fp32 / bf16,
        "bf16 cosine, worst layer": min(
            torch.cosine_similarity(exact[layer], rough[layer]).mean().item() for layer in layers
        ),
    }


if __name__ == "__main__":
    table([measure(model) for model in MODELS])
