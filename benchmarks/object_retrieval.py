"""Precision@5 for single objects, beside what a user would do instead. No neighbour is from the same group.

The recipe was chosen on COCO's train2017 images, so COCO is scored on its val2017 images. Every method gets
the same objects: a seeded sample of those that are large enough for the layers. An argument sets its size.
"""

import sys

import numpy as np
import torch
from common import COCO_IMAGES, DATA, EFFICIENTNET, fresh, table
from remembered import remembered_grids
from trained_models import coco_val
from transformers import AutoImageProcessor, AutoModel

import conceptlens as cl
from conceptlens.analysis.distances import Bank
from conceptlens.analysis.metrics import candidates, precision
from conceptlens.loce.fitting.statistics import Statistics
from conceptlens.naming.sample_crops import sample_crops

DINO = "facebook/dinov2-small"
LAYERS, SIZE = ["blocks.4.2", "blocks.6.0"], (384, 512)


def plain_means(study, layer):
    """The centred mean activation under the mask. The default LoCE is its whitened form."""
    whitening = Statistics.read(study.path).whitening(layer, torch.device("cpu"))
    return study.vectors(layer) @ whitening.inverse.numpy()


@torch.no_grad()
def dino_crops(study, rows):
    """The class token of each object's box, with a margin, at 224 pixels."""
    model, processor = AutoModel.from_pretrained(DINO), AutoImageProcessor.from_pretrained(DINO)
    embeddings = []
    for crop in sample_crops(study.folder, rows):
        pixels = processor(
            crop.read().resize((224, 224)), do_resize=False, do_center_crop=False, return_tensors="pt"
        )
        embeddings.append(model(**pixels).pooler_output[0].numpy())
    return np.array(embeddings)


def measure(name, data, count, **options):
    options |= {"layers": LAYERS, "size": SIZE}
    study, ridge = (
        cl.fit(EFFICIENTNET, data, fresh(each), recipe=each, **options) for each in ("mean", "ridge")
    )
    spaces = study.spaces
    usable = np.flatnonzero(np.all([spaces.usable(layer) for layer in LAYERS], axis=0))
    rows = np.sort(np.random.default_rng(0).permutation(usable)[:count])
    labels, groups = spaces.labels[rows], spaces.groups[rows]

    def score(vectors):
        """Over the objects, and as the mean of the concepts that have ten of them."""
        found = Bank(vectors := np.nan_to_num(vectors)).nearest(
            vectors, 5, (groups, groups), spaces.adjacent
        )[0]
        hits = precision(found, labels, 5)
        common = [hits[labels == label].mean() for label in np.flatnonzero(np.bincount(labels) >= 10)]
        return f"{hits.mean():.3f} / {np.mean(common):.3f}"

    shared = {
        "DINOv2 crops": score(dino_crops(study, rows)),
        "Chance": float(np.mean(np.divide(*candidates(labels, groups, spaces.adjacent)))),
    }
    return [
        {
            "Data": name,
            "Layer": f"`{layer}`",
            "`mean`": score(study.vectors(layer)[rows]),
            "`ridge`": score(ridge.vectors(layer)[rows]),
            "Plain mean": score(plain_means(study, layer)[rows]),
            **shared,
        }
        for layer in LAYERS
    ]


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 600
    with remembered_grids():
        lines = measure("COCO val", coco_val(), count, images=COCO_IMAGES)
        lines += measure("CamVid", DATA / "camvid", count)
        lines += measure("BCCD", DATA / "bccd", count)
    table(lines)
