"""The dictionary against overcomplete's NMF, on the same cells. Needs `pip install overcomplete`.

The error is ‖cells − reconstruction‖ / ‖cells‖ on the cells of other images, which exact non-negative least
squares encodes for both. Each method runs with its defaults, and overcomplete also with few iterations.
"""

import time

import matplotlib.pyplot as plt
import numpy as np
import torch
from attribution import RESNET, pixels_of
from common import COCO_IMAGES, table
from scipy.optimize import nnls

from conceptlens.concepts.dictionary import learn_dictionary
from conceptlens.models.network import open_network

plt.cm.get_cmap = plt.get_cmap  # overcomplete 0.3 still calls it when it is imported
from overcomplete.optimization import NMF  # noqa: E402

IMAGES, HELD_OUT, COUNT = 80, 20, 24


def error(atoms, cells):
    basis, triangle = np.linalg.qr(atoms.double().numpy().T)
    codes = np.array([nnls(triangle, cell)[0] for cell in cells.numpy() @ basis])
    return float(np.linalg.norm(cells.numpy() - codes @ atoms.numpy()) / cells.norm())


def peer(cells, **options):
    torch.manual_seed(0)
    return NMF(COUNT, solver="hals").fit(cells, **options)[1]


METHODS = {
    "conceptlens": lambda cells: learn_dictionary(cells, COUNT).atoms,
    "overcomplete": peer,
    "overcomplete, 50 iterations": lambda cells: peer(cells, max_iter=50),
}


def main():
    with open_network(f"timm:{RESNET}", size=(224, 224)) as network:
        pixels = pixels_of(network, sorted(COCO_IMAGES.iterdir())[: IMAGES + HELD_OUT])
        grids = network.grids(pixels, ["layer3", "layer4"])
    rows = []
    for layer, each in grids.items():
        cells, held_out = (part.permute(0, 2, 3, 1).flatten(0, 2) for part in each.split([IMAGES, HELD_OUT]))
        cells = cells[:: 3 if layer == "layer3" else 1].contiguous()
        for name, method in METHODS.items():
            start = time.process_time()
            atoms = method(cells)
            seconds = time.process_time() - start
            rows.append(
                {
                    "layer": layer,
                    "cells": len(cells),
                    "method": name,
                    "CPU seconds": seconds,
                    "error": error(atoms, held_out),
                }
            )
    table(rows)


if __name__ == "__main__":
    main()
