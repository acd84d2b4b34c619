"""`timm:NAME`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import nn

from conceptlens.errors import ConceptLensError, unknown
from conceptlens.models.failures import explained
from conceptlens.models.loading import fine_tuning, weights
from conceptlens.models.loading.fine_tuning import Size
from conceptlens.models.loading.weights import State


def _pretrained(name: str) -> nn.Module:
    import timm
    from huggingface_hub import try_to_load_from_cache

    options: dict[str, Any] = {}
    if ":" not in name:
        config = timm.models.get_pretrained_cfg(name)
        if not config or not config.has_weights:
            raise ConceptLensError(
                f"timm has no pretrained weights for {name}. Give a checkpoint with --weights."
            )
        # timm would ask the hub about a file that it already has.
        cached = config.hf_hub_id and try_to_load_from_cache(config.hf_hub_id, "model.safetensors")
        if isinstance(cached, str):
            options["pretrained_cfg_overlay"] = {"file": cached, "custom_load": False}
    with explained(
        f"Cannot download timm:{name}", "Check the connection, or give a checkpoint with --weights."
    ):
        return timm.create_model(name, pretrained=True, **options)


def _fine_tuned(name: str, state: State, size: Size | None) -> nn.Module:
    """The checkpoint decides the head, the number of input channels and a transformer's input size."""
    import timm

    model: Any = timm.create_model(name)
    config, state = model.pretrained_cfg, weights.renamed(state, model)
    first, last = (_first_of(config.get(part)) for part in ("first_conv", "classifier"))
    found, changes = weights.differences(state, model), dict[str, Any]()
    if (channels := fine_tuning.input_channels(state, model, first)) != 3:
        changes["in_chans"] = channels
    if "fc_norm.weight" in found.surplus and "norm.weight" in found.missing:
        changes["global_pool"] = "avg"  # as in MAE's fine-tuning, in place of the class token
    if (classes := _class_count(state, last, found)) != model.num_classes:
        changes["num_classes"] = classes

    def compare_at(size: Size) -> weights.Differences:
        return weights.differences(state, timm.create_model(name, img_size=size, **changes))

    embedding = getattr(model, "patch_embed", None) or getattr(model, "stem", None)
    # With other tokens or blocks it is another architecture, and not this one at another size.
    same_body = all(
        key.startswith((last.partition(".")[0], "norm", "fc_norm")) for key in found.missing + found.surplus
    )
    if same_body and (native := getattr(embedding, "img_size", None)):
        patch = max(np.ravel(getattr(embedding, "patch_size", 16)).tolist())
        if trained := fine_tuning.trained_size(found, compare_at, tuple(native), patch, size):
            changes["img_size"] = trained
    model = timm.create_model(name, **changes) if changes else model
    if classes:
        state = fine_tuning.fit_head(state, model, last)
    if hasattr(model, "missing_head"):
        model.num_classes = 0
    weights.load(state, model)
    return model


def _first_of(names: str | Sequence[str] | None) -> str:
    return names if isinstance(names, str) else next(iter(names or ()), "")


def _class_count(state: State, last: str, found: weights.Differences) -> int:
    """The outputs of the head's last layer, whatever its name in the checkpoint. 0 if that has none."""
    head = f"{last.partition('.')[0]}."
    for key in (f"{last}.weight", f"{last}.bias"):
        if key in state:
            return len(state[key])
    layers = [state[key] for key in found.surplus if key.startswith(head) and state[key].ndim > 1]
    return len(layers[-1]) if layers else 0


def load(name: str, state: State | None, untrained: bool, size: Size | None) -> nn.Module:
    import timm

    if ":" not in name:  # not hf-hub:REPO or local-dir:FOLDER
        if not timm.is_model(name):
            raise unknown("timm model", name, timm.list_models())
        tagged = timm.list_pretrained(f"{name.partition('.')[0]}.*")
        if "." in name and name not in tagged and name.partition(".")[2] != "untrained":
            raise unknown("timm model", name, tagged or timm.list_models())
    with explained(f"Cannot load timm:{name}"):
        if state is not None:
            return _fine_tuned(name, state, size)
        return timm.create_model(name) if untrained else _pretrained(name)
