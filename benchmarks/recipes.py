"""Precision@5 and IoU of the three recipes, and of the mean activation under the mask, on seven layers.

The samples are per image, as in the paper: the first 40, by image id, of each COCO concept that has at
least 10. Failed fits count.
"""

from collections import defaultdict

import numpy as np
import torch
from common import COCO_IMAGES, DETR, EFFICIENTNET, coco_part, fresh, table
from remembered import remembered_grids

import conceptlens as cl
from conceptlens.analysis.distances import neighbours
from conceptlens.analysis.metrics import precision
from conceptlens.loce.fitting.fitter import decode_targets
from conceptlens.loce.fitting.index_rows import stored_jobs
from conceptlens.loce.fitting.reopen import fitter_of, reopen
from conceptlens.loce.fitting.stream import Loader
from conceptlens.loce.resample import resize
from conceptlens.loce.thresholds import SHAPE, fit_thresholds, judge

LAYERS = {
    "DETR-R50": (DETR, (480, 640), ["encoder.layers.1"]),
    "EfficientNet-B0": (EFFICIENTNET, (480, 640), ["blocks.4.2", "blocks.6.0"]),
    "MobileNetV3-L": ("timm:mobilenetv3_large_100.ra_in1k", (480, 640), ["blocks.5.1"]),
    "Swin-T": (
        "hf:microsoft/swin-tiny-patch4-window7-224",
        (224, 224),
        ["encoder.layers.1.blocks.1", "encoder.layers.3"],
    ),
    "ViT-B/16": ("hf:google/vit-base-patch16-224", (224, 224), ["layers.11"]),
}


def first_forty(content):
    images = defaultdict(set)
    for each in content["annotations"]:
        images[each["category_id"]].add(each["image_id"])
    kept = {concept: set(sorted(ids)[:40]) if len(ids) >= 10 else () for concept, ids in images.items()}
    return content | {
        "annotations": [a for a in content["annotations"] if a["image_id"] in kept[a["category_id"]]]
    }


def precision_at_5(study, vectors):
    labels = study.samples["concept"].factorize()[0]
    return float(precision(neighbours(np.nan_to_num(vectors), 5, "cosine")[0], labels, 5).mean())


def pooled(study, layer):
    vectors = np.zeros_like(study.folder.fits(layer).vectors)
    with reopen(study.folder) as network:
        mean = fitter_of(study.folder, network).probes[layer].whitening.mean
        for jobs, pixels in Loader(network).jobs(stored_jobs(study.folder, 0)):
            grids = network.grids(pixels, [layer])[layer]
            samples = [(at, sample) for at, job in enumerate(jobs) for sample in job.samples]
            cover, _ = decode_targets(samples, network.device).at(tuple(grids.shape[2:]))
            sums = torch.einsum("nhw,nchw->nc", cover, grids[[at for at, _ in samples]])
            rows = study.folder.rows([sample.key for _, sample in samples])
            vectors[rows] = (sums / cover.sum((1, 2))[:, None] - mean).cpu()
    return vectors


def iou_with_fitted_threshold(study, layer):
    ious, projections = [], torch.from_numpy(study.folder.projections(layer, study.samples.index))
    for job in stored_jobs(study.folder, 0):
        truth = decode_targets([(0, sample) for sample in job.samples], torch.device("cpu")).at(SHAPE)
        maps = resize(projections[study.folder.rows([sample.key for sample in job.samples])], SHAPE)
        ious.append(judge(maps - fit_thresholds(maps, *truth)[:, None, None], *truth)[0])
    return float(torch.cat(ious).mean())


def main():
    labels, rows, precisions = coco_part("first-forty", first_forty), [], defaultdict(list)
    for name, (model, size, layers) in LAYERS.items():
        options = {"images": COCO_IMAGES, "size": size, "layers": layers, "per_image": True, "stretch": True}
        options["predictions"] = "none"
        studies = {
            r: cl.fit(model, labels, fresh(r), recipe=r, **options) for r in ("released", "paper", "ridge")
        }
        for layer in layers:
            row = {"Layer": f"{name} `{layer}`"}
            for recipe, study in studies.items():
                fits = study.folder.fits(layer)
                precisions[recipe].append(precision_at_5(study, fits.vectors))
                fitted = "" if recipe == "ridge" else f" ({iou_with_fitted_threshold(study, layer):.2f})"
                row[recipe] = (
                    f"{precisions[recipe][-1]:.3f} / {fits.iou.mean():.2f}{fitted} / {1 - fits.ok.mean():.1%}"
                )
            precisions["pooled"].append(precision_at_5(study, pooled(study, layer)))
            rows.append(row | {"pooled": precisions["pooled"][-1]})
    gains = {
        r: f"{np.exp(np.log(np.divide(p, precisions['released'])).mean()):.2f}" for r, p in precisions.items()
    }
    print(f"{len(study.samples)} samples. Precision@5 / IoU (IoU with a fitted threshold) / failures.")
    table([*rows, {"Layer": "Precision against `released`", **gains}])


if __name__ == "__main__":
    with remembered_grids():
        main()
