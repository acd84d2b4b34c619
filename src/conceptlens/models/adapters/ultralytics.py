"""`ultralytics:FILE`: YOLOv5 and its successors. The library is AGPL, and is used only if the user has it."""

from typing import Any

from torch import nn

from conceptlens.models import checkpoints
from conceptlens.models.adapters.base import UNCHANGED, Adapter, Size, comes_from, free_size


def load(name: str, state: checkpoints.State | None, untrained: bool) -> nn.Module:
    raise NotImplementedError


def inner(model: nn.Module) -> nn.Module | None:
    """The network in a predicting wrapper, whose own `.train()` starts a training run."""
    wrapper = comes_from(model, "ultralytics.engine") or type(model).__name__ in (
        "AutoShape",
        "AutoBackend",
        "DetectMultiBackend",
    )
    return model._modules.get("model") if wrapper else None


def recognises(model: nn.Module) -> bool:
    return (
        hasattr(model, "yaml")
        and hasattr(model, "save")
        and isinstance(getattr(model, "model", None), nn.Sequential)
    )


def normalisation(model: nn.Module) -> tuple[Any, Any]:
    return UNCHANGED


def adapt(model: Any, size: Size | None) -> Adapter:
    names = getattr(model, "names", None) or []
    return Adapter(
        model,
        [free_size(max(32, int(max(getattr(model, "stride", [32])))))],
        normalisation=UNCHANGED,
        class_names=list(names.values() if isinstance(names, dict) else names),
        prefix="model.",
        heads=(f"model.{len(model.model) - 1}.",),
    )
