"""Does `compare` pass a model against itself, and fail it in the right layers once a block is damaged?"""

import json
import subprocess
import sys
from pathlib import Path

import timm
import torch
from common import COCO, WORK, table

from conceptlens.api.fit import fit

MODEL, BLOCK = "resnet18.a1_in1k", "layer3.1"
LAYERS = ["layer2", "layer3.0", BLOCK, "layer4"]


def shuffled(weight):
    return weight.flatten()[torch.randperm(weight.numel())].view_as(weight)


def jittered(weight):
    return weight * (1 + 0.01 * torch.randn_like(weight))


def fitted(name, change):
    """The study of the model with `change` applied to the block's convolutions."""
    model = timm.create_model(MODEL, pretrained=True)
    torch.manual_seed(0)
    for module in model.get_submodule(BLOCK).modules():
        if isinstance(module, torch.nn.Conv2d):
            module.weight.data = change(module.weight.data)
    return fit(model, COCO, out=WORK / "studies" / f"resnet18-{name}", layers=LAYERS, size=(224, 320)).path


def compared(a, b):
    program = Path(sys.executable).with_name("conceptlens")
    run = subprocess.run([program, "compare", a, b, "--fail-on-regression", "--json"], capture_output=True)
    found = json.loads(run.stdout)
    worse = {line["layer"] for line in found["regressions"]}
    return {"Exit code": run.returncode} | {
        line["layer"]: f"{line['change']:+.3f}{', worse' if line['layer'] in worse else ''}"
        for line in found["layers"]
        if line["measure"] == "precision"
    }


if __name__ == "__main__":
    intact = fitted("intact", lambda weight: weight)
    others = {
        "the same study": intact,
        f"{BLOCK} with 1% noise": fitted("jittered", jittered),
        f"{BLOCK} with shuffled weights": fitted("shuffled", shuffled),
    }
    print("Change in precision@5, and the layers that `compare` calls worse\n")
    table([{"Against": name} | compared(intact, other) for name, other in others.items()])
