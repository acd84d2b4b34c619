"""Any other `nn.Module`."""

from torch import nn

from conceptlens.models.adapters import hf, timm, torchvision, ultralytics
from conceptlens.models.adapters.base import Adapter


def adapt(model: nn.Module) -> Adapter:
    """A model that is built around a known one takes that one's normalisation."""
    for module in model.modules():
        for library in (ultralytics, hf, timm, torchvision):
            if library.recognises(module):
                return Adapter(model, normalisation=library.normalisation(module))
    return Adapter(model)
