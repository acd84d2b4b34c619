"""Vision models of the transformers library."""

import inspect
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from conceptlens.errors import ConceptLensError
from conceptlens.models.adapters.base import UNCHANGED, Adapter, Detections, Size, comes_from, free_size
from conceptlens.models.loading.hf import quiet

#: As many as COCO's evaluation counts.
_MOST_DETECTIONS = 100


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
