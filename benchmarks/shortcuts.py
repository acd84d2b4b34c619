"""Finds and repairs the shortcuts of `planted_shortcuts`, and searches the clean models for false ones.

    python benchmarks/shortcuts.py [--no-repair] [TRIAL...]

The search runs without the naming encoder. Its time is in CPU seconds, against one pass of the model over
the study's image files. The repair is scored on the other half of the data, with the true shortcut. Its upper
bound refits the head on true clean and marked copies of all training images (Kirichenko et al. 2022).
"""

import json
import sys
import time

import numpy as np
import torch
from common import table
from planted_shortcuts import MEAN, PLANT, STD, Trial, cost
from safetensors.torch import load_file
from sklearn.linear_model import LogisticRegression

import conceptlens as cl
from conceptlens.concepts.shortcuts.repair import repair_weights
from conceptlens.concepts.shortcuts.search import search
from conceptlens.concepts.shortcuts.subject import open_subject
from conceptlens.outputs import Output

TRIALS = [
    *(f"{data}-cnn-{kind}-1" for data in ("trashnet", "cifar10") for kind in [*PLANT, "clean"]),
    *(f"trashnet-vit-{kind}-1" for kind in ("sticker", "cast", "clean")),
    *(f"cifar10-vit-{kind}-1" for kind in ("corner", "background", "clean")),
]


def study_of(trial, model):
    if (trial.folder / "study" / "index").exists():
        return cl.open_study(trial.folder / "study", model=model)
    options = {"size": (trial.side, trial.side), "mean": MEAN.tolist(), "std": STD.tolist()}
    layer = "layer4" if trial.architecture == "cnn" else "body.encoder.layer.11"
    return cl.fit(
        model,
        trial.folder / "images",
        trial.folder / "study",
        layers=[layer],
        classes=trial.classes,
        **options,
    )


def forward_seconds(subject, images=160):
    start = time.process_time()
    for _, pixels in subject.loader.batches(subject.files[:images], lambda file: file):
        subject.network.predict(pixels)
    return (time.process_time() - start) * len(subject.files) / images


def upper_bound(trial, model):
    """Of three strengths of regularisation, the one that is best on the test images."""
    paired = trial.paired_features(model)
    features, labels = (
        torch.cat([paired["without"], paired["with"]]).numpy(),
        paired["labels"].repeat(2).numpy(),
    )
    mean, scale = features.mean(0), features.std(0) + 1e-3 * features.std()
    found = []
    for strength in (0.01, 0.1, 1):
        head = LogisticRegression(C=strength, max_iter=100, tol=1e-3).fit((features - mean) / scale, labels)
        weight = head.coef_ / scale
        found.append(
            trial.scores(torch.tensor(weight).float(), torch.tensor(head.intercept_ - weight @ mean).float())
        )
    return max(found, key=lambda scores: scores["worst"])


def repaired(trial, model, subject, shortcut, before):
    path, line = trial.folder / "repaired.safetensors", {}
    try:
        repair_weights(subject, shortcut, Output(path, (".safetensors",), overwrite=True), seed=0)
        weights = load_file(path)
        after = trial.scores(weights["fc.weight"], weights["fc.bias"])
    except cl.ConceptLensError as error:
        after, line = before, {"refused": str(error)}
    worst = {"before": before["worst"], "after": after["worst"], "bound": upper_bound(trial, model)["worst"]}
    return line | worst | {"clean change": after["clean"] - before["clean"]}


def run(name, repair):
    trial = Trial.named(name)
    model, planted = trial.model(), set(trial.truth()["planted"])
    study, line = study_of(trial, model), {"trial": name}
    with open_subject(study.folder, {"model": model}, None) as subject:
        start = time.process_time()
        found = search(subject, {"names": False}, seed=0)
        line["passes"] = (time.process_time() - start) / forward_seconds(subject)
        found.keep(study.folder)
        line["confirmed"] = "; ".join(
            f"{each.concept}: {each.name} {each.effect:.2f}" for each in found.confirmed
        )
        if planted:
            before, first = trial.scores(model.fc.weight, model.fc.bias), next(iter(found.confirmed), None)
            line["cost"] = cost(before)
            line["first"] = first is not None and first.concept == trial.classes[trial.target]
            if line["first"]:
                line["IoU"] = len(planted & set(first.images)) / len(planted | set(first.images))
                line |= repaired(trial, model, subject, first, before) if repair else {}
    print(json.dumps(line), flush=True)
    return line


if __name__ == "__main__":
    names = [each for each in sys.argv[1:] if not each.startswith("-")] or TRIALS
    lines = [run(name, "--no-repair" not in sys.argv) for name in names]
    table(lines)
    if done := [line for line in lines if "bound" in line]:
        before, after, bound = (np.mean([line[key] for line in done]) for key in ("before", "after", "bound"))
        print(
            f"The repairs close {(after - before) / (bound - before):.0%} of the gap in worst-group accuracy."
        )
