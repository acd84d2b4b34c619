"""`timm:NAME`."""

from typing import Any

from torch import nn

from conceptlens.errors import ConceptLensError, unknown
from conceptlens.models.failures import explained
from conceptlens.models.loading import checkpoints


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


def _fine_tuned(name: str, state: checkpoints.State) -> nn.Module:
    """The checkpoint decides the number of classes and of input channels."""
    import timm

    model = timm.create_model(name)
    config, own = model.pretrained_cfg, checkpoints.renamed(state, model)
    changes = {}
    if (classes := checkpoints.class_count(state, model, model.num_classes)) != model.num_classes:
        changes["num_classes"] = classes
    elif isinstance(config.get("classifier"), str) and f"{config['classifier']}.weight" not in own:
        changes["num_classes"] = 0
    if (first := own.get(f"{config.get('first_conv')}.weight")) is not None and first.shape[1] == 1:
        changes["in_chans"] = 1
    model = timm.create_model(name, **changes) if changes else model
    checkpoints.load(state, model)
    return model


def load(name: str, state: checkpoints.State | None, untrained: bool) -> nn.Module:
    import timm

    if ":" not in name:  # not hf-hub:REPO or local-dir:FOLDER
        if not timm.is_model(name):
            raise unknown("timm model", name, timm.list_models())
        tagged = timm.list_pretrained(f"{name.partition('.')[0]}.*")
        if "." in name and name not in tagged and name.partition(".")[2] != "untrained":
            raise unknown("timm model", name, tagged or timm.list_models())
    with explained(f"Cannot load timm:{name}"):
        if state is not None:
            return _fine_tuned(name, state)
        return timm.create_model(name) if untrained else _pretrained(name)
