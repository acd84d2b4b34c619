"""`torchvision:NAME`, or `torchvision:NAME.WEIGHTS` for other weights than the default ones."""

import inspect
from typing import Any

from torch import nn

from conceptlens.errors import ConceptLensError, unknown
from conceptlens.models.failures import explained
from conceptlens.models.loading import checkpoints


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
