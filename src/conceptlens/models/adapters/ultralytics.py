"""YOLOv5 and its successors."""

from typing import Any

from torch import nn

from conceptlens.models.adapters.base import UNCHANGED, Adapter, Size, free_size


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
        blocks=list(model.model)[:-1],
    )
