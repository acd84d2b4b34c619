"""How well `suspects` finds labels that were swapped at random, on the COCO images."""

import numpy as np
from common import study, table
from sklearn.metrics import roc_auc_score

from conceptlens.analysis.distances import neighbours
from conceptlens.analysis.space import Space
from conceptlens.api.study import Study
from conceptlens.audit.suspects import suspects

SEEDS, SWAPPED, LEAST = 20, 0.05, 10


def measure(name: str, layer: str | None, most: int | None) -> dict:
    """Over the concepts with at least `LEAST` samples, and the first `most` of each."""
    space = Study(study(name)).spaces[layer]
    rows = np.sort(np.concatenate([rows[:most] for rows in space.members if len(rows) >= LEAST]))
    space = Space(space.spaces, space.layer, space.rows[rows])
    vectors, (concepts, truth) = space.vectors, np.unique(space.labels, return_inverse=True)
    nearest, runs = neighbours(vectors, 5)[0], []
    for seed in range(SEEDS):
        rng, labels = np.random.default_rng(seed), truth.copy()
        swapped = rng.permutation(len(rows)) < SWAPPED * len(rows)
        labels[swapped] = (truth[swapped] + rng.integers(1, len(concepts), swapped.sum())) % len(concepts)
        found = suspects(vectors, labels, nearest, space.touching, space.iou)
        right = np.mean(found.suggested[swapped] == truth[swapped])
        runs.append(
            (roc_auc_score(swapped, found.scores), right, found.likely.sum(), found.likely[swapped].sum())
        )
    auroc, right, likely, caught = np.transpose(runs)
    return {
        "LoCEs": f"{name} {space.layer}",
        "samples": len(rows),
        "mean AUROC": auroc.mean(),
        "lowest": auroc.min(),
        "suggestion right": right.mean(),
        "swaps called likely": caught.mean() / swapped.sum(),
        "likely that are swaps": caught.sum() / max(likely.sum(), 1),
    }


table(
    [
        measure("detr", "encoder.layers.1", None),
        measure("detr", "encoder.layers.1", 40),
        measure("effnet", None, None),
    ]
)
