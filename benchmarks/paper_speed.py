"""The `paper` recipe against its literal implementation: agreement in float64, and time in float32."""

import numpy as np
import torch
from common import table, timed

# isort: split
import literal

from conceptlens.loce.probe import Probe
from conceptlens.loce.settings import FitSettings
from conceptlens.loce.targets import Mask, Targets, as_views

SHAPES = [(112, 14, 14), (320, 7, 7), (256, 15, 20), (768, 14, 14), (1024, 30, 40)]
IMAGES, PER_IMAGE = 8, 4  # COCO has 3.5 concepts an image


def measure(shape):
    rng = np.random.default_rng(0)
    parts, masks = zip(*(literal.planted(rng, *shape) for _ in range(IMAGES * PER_IMAGE)), strict=True)
    grids = torch.stack(parts).unflatten(0, (IMAGES, PER_IMAGE)).mean(1)
    images = [at // PER_IMAGE for at in range(len(masks))]

    def fast():
        targets = Targets(images, list(map(Mask.of, masks)), [None] * len(masks), grids.device)
        return Probe(FitSettings("paper")).fit(as_views(grids), targets)

    def slow(at, dtype):
        return literal.descent(grids[images[at]].to(dtype), literal.area_average(masks[at], (100, 100)))

    vectors = fast()
    cosine = min(literal.cosine(vectors[at], slow(at, torch.float64)) for at in (0, 13))
    ours, theirs = timed(fast, 5) / len(masks), timed(lambda: slow(0, torch.float32), 3)
    return {
        "Grid": "×".join(map(str, shape)),
        "Cosine": f"{cosine:.5f}",
        "Literal, ms": round(1000 * theirs),
        "`paper`, ms": round(1000 * ours, 2),
        "Ratio": round(theirs / ours),
    }


if __name__ == "__main__":
    rows = [measure(shape) for shape in SHAPES]
    table(
        [
            *rows,
            {"Grid": "Geometric mean", "Ratio": round(np.exp(np.mean([np.log(r["Ratio"]) for r in rows])))},
        ]
    )
