"""Lets the quality benchmarks share forward passes, by keeping grids on disk. No timing may use this."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import torch
from common import WORK

from conceptlens.files import digest
from conceptlens.models.network import Network


@contextmanager
def remembered_grids(also=()):
    """A pass that has to be made stores the layers `also`, too."""
    compute = Network.grids

    def grids(network, batch, layers):
        folder = WORK / "grids" / network.fingerprint
        folder.mkdir(parents=True, exist_ok=True)
        images = [digest(image.numpy().tobytes()) for image in batch]
        names = {layer: digest(layer) for layer in (*layers, *also)}
        files = {layer: [folder / f"{image}-{name}.npy" for image in images] for layer, name in names.items()}
        if not all(path.exists() for layer in layers for path in files[layer]):
            for layer, values in compute(network, batch, list(files)).items():
                for path, grid in zip(files[layer], values, strict=True):
                    np.save(path, grid.cpu().numpy())
        stacks = {layer: np.stack([np.load(path) for path in files[layer]]) for layer in layers}
        return {layer: torch.from_numpy(stack).to(network.device) for layer, stack in stacks.items()}

    with patch.object(Network, "grids", grids):
        yield
