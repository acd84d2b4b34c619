"""`hf:REPO_OR_FOLDER`: vision models of the transformers library."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from conceptlens.errors import ConceptLensError
from conceptlens.models import checkpoints
from conceptlens.models.adapters.base import UNCHANGED, Adapter, Detections, Size, comes_from, free_size
from conceptlens.models.failures import explained

#: As many as COCO's evaluation counts.
_MOST_DETECTIONS = 100


@contextmanager
def quiet() -> Iterator[None]:
    """Holds back transformers' own bars and remarks."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _cached_first(fetch: Callable[..., Any], name: str, **options: Any) -> Any:
    try:
        with quiet():
            return fetch(name, local_files_only=True, **options)
    except OSError:
        return fetch(name, **options)


def load(name: str, state: checkpoints.State | None, untrained: bool) -> nn.Module:
    import transformers

    with explained(f"Cannot load hf:{name}", "Check the name and the connection, or give a model's folder."):
        config = _cached_first(transformers.AutoConfig.from_pretrained, name, trust_remote_code=False)
        kind = getattr(transformers, (config.architectures or [""])[0], None)
        kind = kind or transformers.MODEL_MAPPING[type(config)]
        if state is None and untrained:
            return kind(config)
        if state is None:
            model, report = _cached_first(kind.from_pretrained, name, config=config, output_loading_info=True)
        else:
            model, report = _fine_tuned(kind, config, state)
            vars(model)["name_or_path"] = name  # where its processor is
    if missing := sorted(key for key in report["missing_keys"] if "pooler." not in key):
        raise ConceptLensError(
            f"The checkpoint lacks {len(missing)} weights of hf:{name} ({', '.join(missing[:3])}), which "
            "would be random. Name the architecture that it was trained with."
        )
    with torch.no_grad():
        for key in report["missing_keys"]:  # an unused pooler must not make each load another model
            model.get_parameter(key).zero_()
    return model


def _fine_tuned(kind: Any, config: Any, state: checkpoints.State) -> tuple[nn.Module, dict[str, Any]]:
    """Through transformers, which knows the names that weights had in its earlier releases."""
    with torch.device("meta"):
        empty = kind(config)
    state, own = checkpoints.renamed(state, empty), empty.state_dict()
    resized = [key for key in state if key in own and state[key].shape[:1] != own[key].shape[:1]]
    if resized and (classes := config.num_labels + len(state[resized[-1]]) - len(own[resized[-1]])) > 0:
        config.num_labels = classes
    with quiet():
        model, report = kind.from_pretrained(None, config=config, state_dict=state, output_loading_info=True)
    if not report["missing_keys"] and (extra := sorted(report["unexpected_keys"])):
        raise ConceptLensError(
            f"The checkpoint has {len(extra)} weights that the model has not ({', '.join(extra[:3])}). "
            "Name the architecture that it was trained with."
        )
    return model, report


def recognises(model: nn.Module) -> bool:
    return comes_from(model, "transformers") and hasattr(model, "base_model_prefix")


def _processor(name: str) -> Any:
    """None for a model that was made or saved without one."""
    from huggingface_hub import try_to_load_from_cache
    from transformers import AutoImageProcessor

    try:
        # By its folder, because by name transformers asks the hub about files that the model does not have.
        cached = None if Path(name).is_dir() else try_to_load_from_cache(name, "preprocessor_config.json")
        with quiet():
            return AutoImageProcessor.from_pretrained(
                Path(cached).parent if isinstance(cached, str) else name, trust_remote_code=False
            )
    except (OSError, ValueError):
        return None


def normalisation(model: Any) -> tuple[Any, Any] | None:
    if not model.name_or_path or (processor := _processor(model.name_or_path)) is None:
        return None
    if config := getattr(processor, "data_config", None):  # a timm model in a wrapper
        return config["mean"], config["std"]
    normalises = getattr(processor, "do_normalize", False)
    mean, std = (processor.image_mean, processor.image_std) if normalises else UNCHANGED
    # The processor computes (pixel · factor − offset − mean) / std, and may then divide by std again.
    scale = 255 * processor.rescale_factor if getattr(processor, "do_rescale", True) else 255
    mean = torch.tensor(mean, dtype=torch.float64) + bool(getattr(processor, "rescale_offset", False))
    std = torch.tensor(std, dtype=torch.float64) ** (2 if getattr(processor, "include_top", False) else 1)
    return (mean / scale).flatten().tolist(), (std / scale).flatten().tolist()


def _detections(classes: int, output: Any, _: Size) -> list[Detections]:
    centres, sides = output.pred_boxes.float().split(2, dim=-1)
    boxes, logits = torch.cat([centres - sides / 2, centres + sides / 2], dim=-1), output.logits.float()
    if logits.shape[-1] == classes + 1:  # the last class is "no object"
        scores, labels = logits.softmax(-1)[..., :-1].max(-1)
    else:
        scores, best = logits.sigmoid().flatten(1).topk(min(_MOST_DETECTIONS, logits[0].numel()))
        boxes, labels = boxes.take_along_dim(best[..., None] // classes, dim=1), best % classes
    return list(map(Detections, boxes, scores, labels))


def adapt(model: Any, size: Size | None) -> Adapter:
    tower = getattr(model, "vision_model", None) if hasattr(model, "text_model") else None
    tower = tower or (model.encoder if model.config.model_type == "vision-encoder-decoder" else model)
    config, accepted = (
        getattr(model.config, "vision_config", tower.config),
        inspect.signature(tower.forward).parameters,
    )
    if "pixel_values" not in accepted:
        raise ConceptLensError(f"{type(model).__name__} takes no images. Name a vision model.")

    side = getattr(config, "image_size", None) or 224
    native = (side, side) if isinstance(side, int) else tuple(side)
    stretches = "interpolate_pos_encoding" in accepted and getattr(config, "use_absolute_embeddings", True)
    patch = getattr(config, "patch_size", None)
    sizes = [native] if stretches else [free_size(patch if isinstance(patch, int) else 32), native]

    def call(pixels: Tensor) -> Any:
        stretch = stretches and pixels.shape[-2:] != native
        return tower(pixel_values=pixels, **({"interpolate_pos_encoding": True} if stretch else {}))

    labels = model.config.id2label or {}
    detects = type(model).__name__.endswith("ForObjectDetection") or hasattr(model, "bbox_predictor")
    predicts = model.base_model is not model and labels
    prefix = next(
        (f"{name}." for name, child in model.named_children() if child in (tower, model.base_model)), ""
    )
    return Adapter(
        call,
        sizes,
        native,
        normalisation(model),
        bgr=config.model_type in ("mobilevit", "mobilevitv2"),
        class_names=[labels.get(index, str(index)) for index in range(max(labels) + 1)] if predicts else None,
        prefix=prefix,
        heads=tuple(f"{name}." for name, _ in model.named_children() if prefix not in ("", f"{name}.")),
        detections=partial(_detections, len(labels)) if detects else None,
    )
