"""Are planted slices found, how often do random errors give one, and how long does the search take?

    python benchmarks/slices.py [planted] [random] [speed]

The search's settings were chosen on `cifar10` and on COCO's train images, not on the data here.
"""

import sys
import time

import numpy as np
import pandas as pd
import slice_trials as trials
from altered_images import versions
from common import table

from conceptlens.failures.slices.cases import Cases
from conceptlens.failures.slices.coordinates import coordinates
from conceptlens.failures.slices.finder import find_slices
from conceptlens.failures.slices.traits import of_looks
from conceptlens.stats.significance import SEARCH

TASKS = {"classification": "trashnet", "detection": "coco-val", "segmentation": "camvid"}
PLANTED_TRIALS, SUBCLASS_TRIALS, RANDOM_TRIALS = 15, 5, 20
FIRST_SEED = 2000


def ours(trial, with_traits):
    """At the level of a detector's misses, which is the strictest."""
    cases, looks = trial.cases, trial.traits if with_traits else trial.traits[[]]
    points = coordinates(trial.vectors, looks.to_numpy(), cases.concepts, cases.areas)
    traits = pd.DataFrame(
        {trait.phrase: values for trait, values in of_looks(looks, "detection")}, range(len(cases))
    )
    for each in find_slices(cases, points, traits, SEARCH / 2):
        scores = np.full(len(trial.cases), -np.inf)
        scores[each.members] = -np.arange(len(each.members))
        yield np.isfinite(scores), scores


def methods(trial):
    """The baselines need no significance: each names its five most failing clusters."""
    for inputs, with_traits in (("vectors and traits", True), ("vectors", False)):
        points = trials.reduced(trial, with_traits)
        yield "conceptlens", inputs, list(ours(trial, with_traits))
        for count in (10, 25, 50):
            yield (
                f"k-means, k = {count}",
                inputs,
                trials.most_failing(trials.k_means(points, count), trial.cases),
            )
        yield (
            "Domino-style",
            inputs,
            trials.most_failing(trials.domino(points, trial.cases.failed), trial.cases),
        )


def planted():
    for make, count in ((trials.altered_trial, PLANTED_TRIALS), (trials.subclass_trial, SUBCLASS_TRIALS)):
        lines = []
        for task, name in TASKS.items():
            data = versions(name)
            for seed in range(count):
                trial = make(data, 1 + seed % 3, np.random.default_rng(FIRST_SEED + seed))
                for method, inputs, found in methods(trial):
                    about = {"task": task, "Method": method, "Inputs": inputs}
                    lines += [about | line for line in trials.scored(trial, found)]
        results = pd.DataFrame(lines)
        print(f"{make.__name__}: mean precision@10 / share of the planted errors left unexplained\n")
        summarise(results, ["Inputs", "Method"])
        summarise(results[results["Method"] == "conceptlens"].sort_values("kind"), ["Inputs", "kind"])


def summarise(results, keys):
    def cell(part):
        return (
            f"{part['precision'].mean():.2f} / {part['left'].sum() / part['errors'].sum():.2f} ({len(part)})"
        )

    table(
        [
            dict(zip(keys, names, strict=True)) | {task: cell(part) for task, part in lines.groupby("task")}
            for names, lines in results.groupby(keys)
        ]
    )


def random():
    lines = []
    for task, name in TASKS.items():
        data, line = versions(name), {"Trials with a slice": task}
        for pattern in ("by size and concept", "by group", "by copies"):
            seeds = range(FIRST_SEED, FIRST_SEED + RANDOM_TRIALS)
            made = (trials.random_trial(data, pattern, np.random.default_rng(seed)) for seed in seeds)
            line[pattern] = f"{sum(bool(list(ours(trial, True))) for trial in made)} of {RANDOM_TRIALS}"
        lines.append(line)
    table(lines)


def speed(count=100_000):
    """Three layers of 512 channels, 100 traits and 80 concepts. One object in a hundred is in the slice."""
    from sklearn.cluster import KMeans

    rng = np.random.default_rng(0)
    inside = rng.random(count) < 0.01
    layers = [rng.standard_normal((count, 512), np.float32) for _ in range(3)]
    layers[1][inside] += 0.4 * rng.standard_normal(512, np.float32)
    failed = rng.random(count) < np.where(inside, 0.7, 0.2)
    cases = Cases(failed, rng.integers(0, 80, count), rng.random(count), np.arange(count) // 7)
    start = time.process_time()
    traits = pd.DataFrame(rng.random((count, 100)))
    points = coordinates(layers, traits.to_numpy()[:, :36], cases.concepts, cases.areas)
    found = find_slices(cases, points, traits, SEARCH)
    middle = time.process_time()
    KMeans(25, n_init=1, max_iter=20, random_state=0).fit(np.hstack(layers))
    seconds = {"CPU seconds": middle - start, "20 steps of k-means": time.process_time() - middle}
    table(
        [
            {
                "Objects": count,
                **seconds,
                "Found and true": [inside[each.members].sum().item() for each in found],
            }
        ]
    )


if __name__ == "__main__":
    for part in (planted, random, speed):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
