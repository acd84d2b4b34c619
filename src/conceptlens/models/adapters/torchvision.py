"""Classifiers, segmenters and detectors of the torchvision library."""

from typing import Any

from torch import nn

from conceptlens.models.adapters.base import (
    FREE_SIZE,
    IMAGENET,
    UNCHANGED,
    Adapter,
    Detections,
    Size,
    comes_from,
)


def _transform(model: nn.Module) -> Any:
    """The step with which a detector normalises and resizes its own input."""
    transform = getattr(model, "transform", None)
    return transform if isinstance(transform, nn.Module) and hasattr(transform, "image_mean") else None


def recognises(model: nn.Module) -> bool:
    return comes_from(model, "torchvision.models")


def normalisation(model: nn.Module) -> tuple[Any, Any]:
    return UNCHANGED if _transform(model) else getattr(model, "statistics", None) or IMAGENET


def _detections(output: Any, size: Size) -> list[Detections]:
    scale = [size[1], size[0]] * 2
    return [
        Detections(
            each["boxes"].float() / each["scores"].float().new_tensor(scale),
            each["scores"].float(),
            each["labels"],
        )
        for each in output
    ]


def adapt(model: Any, size: Size | None) -> Adapter:
    adapter = Adapter(
        model, normalisation=normalisation(model), class_names=getattr(model, "categories", None)
    )
    if hasattr(model, "backbone"):
        others = [f"{name}." for name, _ in model.named_children() if name != "backbone"]
        adapter.heads = (*others, "backbone.fpn.", "backbone.extra.")
    if hasattr(model, "image_size"):
        adapter.sizes = [(model.image_size, model.image_size)]
    if transform := _transform(model):
        adapter.detections = _detections
        if transform.fixed_size:
            adapter.sizes = [transform.fixed_size[::-1]]
        else:  # images come at the size that they are to be seen at
            transform.min_size, transform.max_size = (min(size or FREE_SIZE),), max(size or FREE_SIZE)
    return adapter
