"""`torchvision:NAME`, or `torchvision:NAME.WEIGHTS` for other weights than the default ones."""

import inspect
from typing import Any

from torch import nn

from conceptlens.errors import ConceptLensError, unknown
from conceptlens.models import checkpoints
from conceptlens.models.adapters.base import (
    FREE_SIZE,
    IMAGENET,
    UNCHANGED,
    Adapter,
    Detections,
    Size,
    comes_from,
)
from conceptlens.models.failures import explained


def _bare(name: str, **options: Any) -> nn.Module:
    """The architecture, without the download of a backbone."""
    from torchvision import models

    if "weights_backbone" in inspect.signature(models.get_model_builder(name)).parameters:
        options["weights_backbone"] = None
    if name in ("googlenet", "inception_v3"):  # as with their pretrained weights
        options |= {"init_weights": False, "transform_input": True}
    return models.get_model(name, weights=None, **options)


def _fine_tuned(name: str, state: checkpoints.State, categories: list[str]) -> nn.Module:
    """The checkpoint decides the number of classes, and whether there is an auxiliary head."""
    options: dict[str, Any] = {}
    if any("aux_classifier." in key for key in state):
        options["aux_loss"] = True
    if name == "googlenet":
        options["aux_logits"] = any("aux1." in key for key in state)
    model = _bare(name, **options)
    if (classes := checkpoints.class_count(state, model, len(categories))) != len(categories):
        model = _bare(name, num_classes=classes, **options)
    else:
        model.categories = categories  # type: ignore[assignment]
    checkpoints.load(state, model)
    return model


def load(name: str, state: checkpoints.State | None, untrained: bool) -> nn.Module:
    from torchvision import models

    name, _, tag = name.partition(".")
    if name not in models.list_models():
        raise unknown("torchvision model", name, models.list_models())
    known = models.get_model_weights(name).__members__
    if not known and state is None and not untrained:
        raise ConceptLensError(
            f"torchvision has no pretrained weights for {name}. Give a checkpoint with --weights."
        )
    if tag and tag not in known:
        raise unknown(f"weights of {name}:", tag, known)
    weights = known.get(tag or "DEFAULT")
    categories = weights.meta.get("categories", []) if weights else []
    if state is not None:
        return _fine_tuned(name, state, categories)
    if untrained:
        return _bare(name)
    with explained(
        f"Cannot download torchvision:{name}", "Check the connection, or give a checkpoint with --weights."
    ):
        model = models.get_model(name, weights=weights)
    transform = weights.transforms()
    model.categories, model.statistics = (
        categories,
        hasattr(transform, "mean") and (transform.mean, transform.std),
    )
    return model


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
