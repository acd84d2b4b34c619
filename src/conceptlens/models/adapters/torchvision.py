"""Classifiers, segmenters and detectors of the torchvision library."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from torch import nn

from conceptlens.models.adapters.base import IMAGENET, UNCHANGED, Adapter, OwnInput, comes_from
from conceptlens.models.predictions.plain import infer_reader
from conceptlens.models.sizes import LARGEST_SIDE, Size

#: The shorter side at which torchvision scores its segmenters.
_SEGMENTER_SIDE = 520


def _transform(model: nn.Module) -> Any:
    """The step with which a detector normalises and resizes its own input."""
    transform = getattr(model, "transform", None)
    return transform if isinstance(transform, nn.Module) and hasattr(transform, "image_mean") else None


def recognises(model: nn.Module) -> bool:
    return comes_from(model, "torchvision.models")


def normalisation(model: nn.Module) -> tuple[Any, Any]:
    return UNCHANGED if _transform(model) else getattr(model, "statistics", None) or IMAGENET


def _is_segmenter(model: nn.Module) -> bool:
    return comes_from(model, "torchvision.models.segmentation")


def _class_count(model: Any) -> int | None:
    if _transform(model) and not hasattr(model, "roi_heads"):
        head = getattr(getattr(model, "head", None), "classification_head", None)
        return getattr(head, "num_classes", getattr(head, "num_columns", None))
    part = model.roi_heads.box_predictor if _transform(model) else getattr(model, "classifier", model)
    layers = [each for each in part.modules() if isinstance(each, nn.Linear | nn.Conv2d)]
    # A box predictor's first layer gives the classes, and its last one the boxes.
    return len(layers[0 if _transform(model) else -1].weight) if layers else None


def class_names(model: nn.Module) -> list[str] | None:
    """A module does not know its classes. With as many as the published weights have, it gets their names."""
    from torchvision import models

    if names := getattr(model, "categories", None):
        return list(names)
    if _transform(model):
        published = models.detection.FasterRCNN_ResNet50_FPN_Weights
    elif _is_segmenter(model):
        published = models.segmentation.FCN_ResNet50_Weights
    else:
        published = models.ResNet18_Weights
    names = published.DEFAULT.meta["categories"]
    return list(names) if len(names) == _class_count(model) else None


@contextmanager
def _without_resizing(transform: Any, size: Size) -> Iterator[None]:
    """Images come at the size that they are to be seen at, so the detector must not resize them again."""
    own = transform.min_size, transform.max_size
    transform.min_size, transform.max_size = (min(size),), max(size)
    try:
        yield
    finally:
        transform.min_size, transform.max_size = own


def adapt(model: Any, size: Size | None) -> Adapter:
    transform, side = _transform(model), getattr(model, "trained_side", None)
    adapter = Adapter(
        model,
        normalisation=normalisation(model),
        states_normalisation=bool(transform or getattr(model, "statistics", None)),
        class_names=class_names(model),
    )
    if hasattr(model, "backbone"):
        others = [f"{name}." for name, _ in model.named_children() if name != "backbone"]
        adapter.heads = (*others, "backbone.fpn.", "backbone.extra.")
    if transform:
        adapter.reader = partial(infer_reader, classes=_class_count(model))
        if transform.fixed_size:
            adapter.sizes, adapter.fixed_size = [transform.fixed_size[::-1]], True
            adapter.own_input = OwnInput(adapter.sizes[0])
        else:
            adapter.own_input = OwnInput.limited(transform.min_size[-1], transform.max_size)
            adapter.expecting, adapter.multiple = partial(_without_resizing, transform), 1
    elif _is_segmenter(model):
        adapter.multiple = 1
        if side or adapter.class_names:
            adapter.own_input = OwnInput.limited(side or _SEGMENTER_SIDE, LARGEST_SIDE, stated=bool(side))
    elif hasattr(model, "image_size"):
        adapter.sizes, adapter.fixed_size = [(model.image_size, model.image_size)], True
        adapter.own_input = OwnInput(adapter.sizes[0])
    elif side:
        adapter.own_input = OwnInput((side, side))
    return adapter
