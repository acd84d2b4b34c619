"""Vision models of the transformers library."""

import inspect
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from conceptlens.errors import ConceptLensError
from conceptlens.models.adapters.base import UNCHANGED, Adapter, OwnInput, comes_from, free_size
from conceptlens.models.loading.hf import quiet
from conceptlens.models.predictions import boxes
from conceptlens.models.predictions.classes import class_reader
from conceptlens.models.predictions.masks import query_mask_reader
from conceptlens.models.predictions.plain import infer_reader
from conceptlens.models.predictions.reader import Reader
from conceptlens.models.sizes import LARGEST_SIDE, Size
from conceptlens.models.survey import Survey

#: The limits of the shorter and the longer side that nearly all of the library's detectors have.
_DETECTOR_LIMITS = (800, 1333)


def recognises(model: nn.Module) -> bool:
    return comes_from(model, "transformers") and hasattr(model, "base_model_prefix")


def _processor(model: Any) -> Any:
    """None for a model that was made or saved without one."""
    from huggingface_hub import try_to_load_from_cache
    from transformers import AutoImageProcessor

    if not (name := model.name_or_path):
        return None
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
    return _normalisation(_processor(model))


def _normalisation(processor: Any) -> tuple[Any, Any] | None:
    if processor is None:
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


def class_names(model: Any) -> list[str] | None:
    """None for a model without a head, and for the library's placeholders: LABEL_0, LABEL_1 and so on."""
    labels = model.config.id2label or {}
    if model.base_model is model or all(name == f"LABEL_{index}" for index, name in labels.items()):
        return None
    return [labels.get(index, str(index)) for index in range(max(labels) + 1)]


def _detects(model: Any) -> bool:
    return any(
        kind.__name__.endswith(("ForObjectDetection", "DetrForSegmentation")) for kind in type(model).__mro__
    )


def _reader(model: Any, processor: Any, survey: Survey) -> Reader | None:
    shapes = {output.path: output.shape for output in survey.returned}
    classes = max(model.config.id2label or [0]) + 1
    if ("pred_boxes",) in shapes and ("logits",) in shapes:
        if hasattr(processor, "post_process_object_detection"):
            return boxes.box_reader(classes, partial(boxes.through_processor, processor))
        return boxes.box_reader(classes, partial(boxes.from_queries, classes))
    if ("class_queries_logits",) in shapes:
        # Nothing but its name says that a model knows only objects, and no class for the background.
        if "instance" in Path(model.name_or_path).name:
            return boxes.box_reader(classes, boxes.from_instance_masks)
        return query_mask_reader(("class_queries_logits",), ("masks_queries_logits",), classes)
    problem = getattr(model.config, "problem_type", None)
    if ("logits",) not in shapes or problem == "regression":
        return None
    if problem == "multi_label_classification":
        return class_reader(("logits",), shapes["logits",][-1], "sigmoid")
    return infer_reader(survey)


def _own_input(model: Any, processor: Any, native: Size, multiple: int) -> OwnInput:
    """What the processor does, except that an image is never cropped."""
    if config := getattr(processor, "data_config", None):  # a timm model in a wrapper
        return OwnInput(tuple(config["input_size"][-2:]))
    size = dict(getattr(processor, "size", None) or {}) if getattr(processor, "do_resize", False) else {}
    crop = (
        dict(getattr(processor, "crop_size", None) or {})
        if getattr(processor, "do_center_crop", False)
        else {}
    )
    if crop.get("height"):
        return OwnInput((crop["height"], crop["width"]))
    if size.get("height"):
        return OwnInput((size["height"], size["width"]), fixed=True)
    if side := size.get("shortest_edge"):
        if "Classification" in type(model).__name__:
            return OwnInput((side, side))
        return OwnInput.limited(side, size.get("longest_edge") or LARGEST_SIDE, multiple)
    if size.get("max_height"):
        shorter, longer = sorted((size["max_height"], size["max_width"]))
        return OwnInput.limited(shorter, longer, multiple)
    if _detects(model):
        return OwnInput.limited(*_DETECTOR_LIMITS, multiple, stated=False)
    return OwnInput(native, stated=False)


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

    processor = _processor(model)
    multiple = getattr(processor, "size_divisor", None) or (patch if isinstance(patch, int) else 1)
    prefix = next(
        (f"{name}." for name, child in model.named_children() if child in (tower, model.base_model)), ""
    )
    return Adapter(
        call,
        sizes,
        native,
        own_input=_own_input(model, processor, native, multiple),
        # At its own size, such a model uses its position embeddings as it learned them.
        fixed_size=bool(stretches) and size in (None, native),
        multiple=multiple,
        normalisation=_normalisation(processor),
        states_normalisation=processor is not None,
        bgr=config.model_type in ("mobilevit", "mobilevitv2"),
        class_names=class_names(model),
        prefix=prefix,
        heads=tuple(f"{name}." for name, _ in model.named_children() if prefix not in ("", f"{name}.")),
        reader=partial(_reader, model, processor),
    )
