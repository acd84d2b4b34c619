"""Naming against the bare passes that it needs, and the main job with names against its fit."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import torch
from common import COCO, COCO_IMAGES, EFFICIENTNET, command, table, timed

from conceptlens.concepts.describe import describe
from conceptlens.models.network import open_network
from conceptlens.naming.encoder import Encoder


def cached_embeddings(cache):
    total = 0
    for path in cache.glob("embeddings/*.sqlite"):
        with closing(sqlite3.connect(path)) as database:
            total += database.execute("SELECT count(*) FROM embeddings").fetchone()[0]
    return total


def against_bare_passes():
    """Both sides have their models loaded. The bare passes read no file and take ready tensors."""
    encoder, layer = Encoder(), "layer2"
    towers, images = encoder.towers, len(list(COCO_IMAGES.iterdir()))
    with open_network("timm:resnet18.a1_in1k", size=(224, 224)) as network, torch.inference_mode():
        batch = torch.randint(256, (network.batch_size, 3, 224, 224), dtype=torch.uint8)
        crops = torch.randn(8, 3, towers.side, towers.side).to(towers.device, towers.dtype)
        towers.encode_images([torch.zeros(towers.side, towers.side, 3, dtype=torch.uint8).numpy()])
        network.grids(batch, [layer])
        vectors = torch.eye(128)[:3].numpy()
        seconds = timed(lambda: describe(network, layer, COCO_IMAGES, vectors, {"encoder": encoder}))
        per_image = timed(lambda: [network.grids(batch, [layer]) for _ in range(4)]) / 4 / len(batch)
        per_crop = timed(lambda: [towers.model.get_image_features(pixel_values=crops) for _ in range(4)]) / 32
    bare = images * per_image + encoder.encoded * per_crop
    return {
        "images": images,
        "crops": encoder.encoded,
        "encoder": towers.dtype,
        "describe (s)": seconds,
        "bare passes (s)": bare,
        "ratio": seconds / bare,
    }


def main_job(work, cache):
    """`run` is `fit` and then `report`. As two commands they pay for one start-up more."""
    before = cached_embeddings(cache)
    fit = command("fit", EFFICIENTNET, COCO, "-o", work / "study")
    first = command("report", work / "study")
    crops = cached_embeddings(cache) - before
    second = command("report", work / "study")
    return {
        "fit (s)": fit.seconds,
        "report with names (s)": first.seconds,
        "crops": crops,
        "main job / fit": 1 + first.seconds / fit.seconds,
        "in CPU time": 1 + first.cpu_seconds / fit.cpu_seconds,
        "second report (s)": second.seconds,
        "its crops": cached_embeddings(cache) - before - crops,
    }


def main():
    with tempfile.TemporaryDirectory() as folder:
        cache = Path(folder) / "cache"
        os.environ["CONCEPTLENS_CACHE"] = str(cache)
        table([against_bare_passes()])
        table([main_job(Path(folder), cache)])


if __name__ == "__main__":
    main()
