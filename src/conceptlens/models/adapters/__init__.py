"""What each library says about its models: their size, normalisation, classes and outputs."""

from torch import nn

from conceptlens.models.adapters import hf, plain, timm, torchvision, ultralytics
from conceptlens.models.adapters.base import Adapter
from conceptlens.models.sizes import Size


def adapt(model: nn.Module, size: Size | None) -> Adapter:
    """May change the model's attributes, so the model must be borrowed."""
    for library in (ultralytics, hf, timm, torchvision):
        if library.recognises(model):
            return library.adapt(model, size)
    return plain.adapt(model)
