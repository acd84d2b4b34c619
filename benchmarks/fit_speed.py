"""What each further COCO image costs `fit`, against the bare forward pass to the same layer.

Both are timed in turns, three times. `fit` has three layers, and its cost is the difference between two runs
on different numbers of images, so that opening the model cancels out.
"""

import sys
from contextlib import suppress

import numpy as np
import torch
from common import COCO_IMAGES, DETR, EFFICIENTNET, STUDIES, command, first_images, fresh, table, timed

import conceptlens as cl
from conceptlens.loce.fitting import calibrate
from conceptlens.models.network import open_network

MODELS = {"EfficientNet-B0": (EFFICIENTNET, 20, 150), "DETR": (DETR, 4, 28)}
SIZE = (480, 640)
# Stretched, so that both sides get the same input. `predictions_speed.py` times the whole pass.
OPTIONS = {"images": COCO_IMAGES, "size": SIZE, "stretch": True, "predictions": "none"}


class Enough(Exception):
    pass


def stop(*_):
    raise Enough


def bare_seconds(module, layer, count):
    """Per image, in a plain PyTorch loop over an input that is ready."""
    pixels = torch.randn(1, 3, *SIZE).contiguous(memory_format=torch.channels_last)

    def passes():
        for _ in range(count):
            with suppress(Enough):
                module(pixels)

    with torch.inference_mode(), module.get_submodule(layer).register_forward_hook(stop):
        return timed(passes) / count


def measure(model, few, many):
    calibrate.IMAGES = few  # further images are those after the first ones, which measure the layers
    with open_network(model, size=SIZE) as network:
        module, layers = network.module, network.default_layers()
        last = network.catalogue.tap(layers[-1]).output.module_name

        def fit_seconds(count):
            labels = first_images(count)
            return timed(lambda: cl.fit(module, labels, fresh("speed"), layers=layers, **OPTIONS))

        fit_seconds(few)
        turns = [
            (bare_seconds(module, last, many // 2), (fit_seconds(many) - fit_seconds(few)) / (many - few))
            for _ in range(3)
        ]
    bare, fit = np.median(turns, 0)
    return {
        "Layers": ", ".join(layers),
        "Forward, ms": round(1e3 * bare),
        "`fit`, ms": round(1e3 * fit),
        "Ratio": f"{fit / bare:.2f}",
    }


if __name__ == "__main__":
    # First, because a child's peak counts the memory that this process has when it starts.
    peak = command(*STUDIES["effnet"], "-o", fresh("speed")).peak_gb
    table([{"Model": name, **measure(*MODELS[name])} for name in sys.argv[1:] or MODELS])
    print(f"EfficientNet-B0 on all images, in a new process: {peak:.2f} GB at the peak.")
