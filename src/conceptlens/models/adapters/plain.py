"""Any other `nn.Module`."""

from collections.abc import Mapping

from torch import nn

from conceptlens.models.adapters import hf, timm, torchvision, ultralytics
from conceptlens.models.adapters.base import Adapter


def _class_names(model: nn.Module) -> list[str] | None:
    """From the attributes under which people usually keep them."""
    for attribute in ("class_names", "classes", "names", "categories"):
        names = getattr(model, attribute, None)
        if isinstance(names, Mapping):
            names = [names.get(index) for index in range(len(names))]
        if isinstance(names, list | tuple) and names and all(isinstance(name, str) for name in names):
            return list(names)
    return None


def adapt(model: nn.Module) -> Adapter:
    """A model that is built around a known one likely has that one's normalisation and classes."""
    names = _class_names(model)
    for module in model.modules():
        for library in (ultralytics, hf, timm, torchvision):
            if library.recognises(module):
                names = names or library.class_names(module)
                return Adapter(model, normalisation=library.normalisation(module), class_names=names)
    return Adapter(model, class_names=names)
