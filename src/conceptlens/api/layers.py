"""A model's usable layers."""

from dataclasses import asdict
from typing import Unpack

import pandas as pd
from torch import nn

from conceptlens.api.public import public
from conceptlens.models.network import open_network
from conceptlens.options.model import ModelOptions


@public
def layers(model: str | nn.Module, **options: Unpack[ModelOptions]) -> pd.DataFrame:
    """A row for each layer that gives a grid, in the order of the pass. `attrs["size"]` is the input size."""
    with open_network(model, untrained=True, **options) as network:
        defaults = network.default_layers()
        table = pd.DataFrame(
            {
                **asdict(layer),
                "module": type(network.catalogue.tap(layer.name).output.module).__name__,
                "default": layer.name in defaults,
            }
            for layer in network.layers()
        )
        table.attrs["size"] = network.size
    return table
