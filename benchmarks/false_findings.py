"""How often ordinary data with nothing to find gets a finding that is not true, under default options.

Each seed mixes copies, video frames, portrait images, random labels and an untrained model at random, and
adds a detector that misses objects at random. `python false_findings.py FIRST LAST` chooses the seeds.
"""

import sys
from collections import Counter

import numpy as np
import timm
import torch
from common import fresh, table
from null_scenes import LONG, SHORT, false_findings, null_set, random_misses

import conceptlens as cl

torch.manual_seed(0)
MODELS = {trained: timm.create_model("resnet18.a1_in1k", pretrained=trained) for trained in (True, False)}


def trial(seed: int) -> tuple[set[str], list[str]]:
    """What the data set holds, and its false findings."""
    rng = np.random.default_rng(seed)
    kinds = {name for name in ("copies", "frames", "portraits", "random labels") if rng.random() < 0.45}
    if rng.random() < 0.2:
        kinds.add("untrained model")
    labels = null_set(
        fresh("null-data"),
        seed,
        photographs=30 if "copies" in kinds else 70,
        copies=int(rng.integers(2, 6)) if "copies" in kinds else 1,
        frames=50 if "frames" in kinds else 0,
        portraits=0.5 if "portraits" in kinds else 0,
        random_labels="random labels" in kinds,
    )
    study = cl.fit(MODELS["untrained model" not in kinds], labels, fresh("null-study"), size=(SHORT, LONG))
    results = study.results(predictions=random_misses(labels, seed))
    return kinds, false_findings(results, learnable="random labels" not in kinds)


def line(name: str, trials: list[list[str]]) -> dict:
    kinds = Counter(kind for found in trials for kind in set(found))
    return {
        "Data with": name,
        "Sets with a false finding": f"{sum(map(bool, trials))} of {len(trials)}",
        "Kinds": dict(kinds) or "",
    }


if __name__ == "__main__":
    first, last = map(int, sys.argv[1:] or (1000, 1099))
    outcomes = []
    for seed in range(first, last + 1):
        outcomes.append(trial(seed))
        print(seed, *outcomes[-1], flush=True)
    names = sorted({name for kinds, _ in outcomes for name in kinds})
    lines = [line(name, [found for kinds, found in outcomes if name in kinds]) for name in names]
    table([*lines, line("anything", [found for _, found in outcomes])])
