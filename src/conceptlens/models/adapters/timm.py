"""Models of the timm library."""

from typing import Any

from torch import nn

from conceptlens.models.adapters.base import IMAGENET, Adapter, OwnInput, free_size, no_reader
from conceptlens.models.predictions.plain import infer_reader
from conceptlens.models.sizes import Size


def recognises(model: nn.Module) -> bool:
    return isinstance(getattr(model, "pretrained_cfg", None), dict)


def normalisation(model: Any) -> tuple[Any, Any]:
    return model.pretrained_cfg.get("mean", IMAGENET[0]), model.pretrained_cfg.get("std", IMAGENET[1])


def class_names(model: Any) -> list[str] | None:
    from timm.data import ImageNetInfo, infer_imagenet_subset

    if names := model.pretrained_cfg.get("label_names"):
        return list(names) if len(names) == getattr(model, "num_classes", None) else None
    if subset := infer_imagenet_subset(model):
        info = ImageNetInfo(subset)
        return [info.index_to_description(index).split(",")[0] for index in range(info.num_classes())]
    return None


def adapt(model: Any, size: Size | None) -> Adapter:
    config, embedding = model.pretrained_cfg, getattr(model, "patch_embed", None)
    native = tuple(getattr(embedding, "img_size", None) or config.get("input_size", (224, 224))[-2:])
    fixed = bool(config.get("fixed_input_size")) and not getattr(model, "dynamic_img_size", False)
    if fixed and size and size != native and hasattr(model, "set_input_size"):
        # Swin would otherwise change its windows with the size.
        windows = [each.window_size for each in model.modules() if hasattr(each, "shift_size")]
        model.set_input_size(img_size=size, **({"window_size": windows[0]} if windows else {}))
    patch = getattr(embedding, "patch_size", 32)
    sizes = [native] if fixed else [free_size(patch if isinstance(patch, int) else patch[0]), native]
    names = class_names(model)
    return Adapter(
        model,
        sizes,
        native,
        # A model with other classes than the published ones was trained further, perhaps at another size.
        own_input=OwnInput(native, stated=names is not None),
        fixed_size=fixed,
        normalisation=normalisation(model),
        states_normalisation=True,
        class_names=names,
        reader=infer_reader if getattr(model, "num_classes", 0) else no_reader,
    )
