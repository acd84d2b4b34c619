"""Discovery with its defaults: on planted concepts, and in the CIFAR-10 classifier's last and first block.

Name the parts to run, of `planted`, `last` and `first`. By default all run.
"""

import sys

import pandas as pd
from classifiers import classifier
from common import WORK, table
from planted_concepts import planted_task

from conceptlens.api.discover import discover
from conceptlens.concepts.discovery.explain import explain
from conceptlens.concepts.discovery.search import search_space

SEEDS = range(3)


def planted():
    rows = []
    for seed in SEEDS:
        task, truth = planted_task(seed=seed)
        result = explain(task, search_space(4), steps=300, subsets=1024, seed=seed)
        cosines = truth.numpy() @ result.vectors.T
        values = result.values.mean(0)[cosines.argmax(1)]
        rows.append(
            {
                "seed": seed,
                "lowest cosine, decisive": float(cosines[:4].max(1).min()),
                "values, decisive (true: 0.25)": f"{values[:4].min():.3f} to {values[:4].max():.3f}",
                "cosine, irrelevant": float(cosines[4].max()),
                "value, irrelevant (true: 0)": float(values[4]),
            }
        )
    table(rows)


def run(layer, seed, names):
    net, out = classifier("cifar10"), WORK / "discoveries" / f"cifar10-{layer}-{seed}"
    found = discover(
        net.model, net.held_out, out, layer=layer, names=names, seed=seed, overwrite=True, **net.options
    )
    scores = found.record.scores
    return found, {
        "layer": layer,
        "seed": seed,
        "concepts": len(found.vectors),
        "completeness": scores.completeness,
        "random directions": scores.random_completeness,
        "accuracy": scores.accuracy,
        "model's accuracy": scores.model_accuracy,
        "agreement": scores.agreement,
    }


def last():
    rows = [run("layer4", seed, names=False)[1] for seed in SEEDS]
    table([*rows, {**pd.DataFrame(rows).mean(numeric_only=True).to_dict(), "seed": "mean"}])


def first():
    found, row = run("layer1.0", 0, names=True)
    table([row])
    rows = []
    for each in found.classes().itertuples():
        strongest = found.concepts(each.name).query("present").head(3)
        words = [concept.common or f"({concept.top[0]}?)" for concept in strongest.itertuples()]
        rows.append(
            {"class": each.name, "quality": each.quality, "most influential concepts": ", ".join(words)}
        )
    table(rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("planted", "last", "first"):
        {"planted": planted, "last": last, "first": first}[part]()
