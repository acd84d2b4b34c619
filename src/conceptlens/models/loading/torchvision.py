"""`torchvision:NAME`, or `torchvision:NAME.WEIGHTS` for other weights than the default ones.

torchvision builds some networks differently when it loads their published weights, and fine-tuning keeps
those differences. So with a checkpoint, WEIGHTS names what the training started from, and NONE stands for
`weights=None`. Without either, the checkpoint decides.
"""

import inspect
import re
from typing import Any

from torch import nn

from conceptlens.errors import ConceptLensError, unknown
from conceptlens.models.failures import explained
from conceptlens.models.loading import fine_tuning, weights
from conceptlens.models.loading.fine_tuning import Size
from conceptlens.models.loading.weights import State
from conceptlens.progress import note

_FROM_SCRATCH = "NONE"
#: With their published weights, these add no epsilon to the variance in batch normalisation.
_WITHOUT_EPSILON = tuple(
    f"{kind}_resnet50_fpn" for kind in ("fasterrcnn", "maskrcnn", "keypointrcnn", "retinanet")
)
#: What differs in a network that started from its published weights.
_PUBLISHED_HAS = {
    **dict.fromkeys(_WITHOUT_EPSILON, "no epsilon in its batch normalisation"),
    **dict.fromkeys(("googlenet", "inception_v3"), "transform_input=True"),
    "efficientnet_v2_l": "a mean and standard deviation of 0.5",
}
#: Where the first convolution of the published Inception v3, flattened, has its 32 largest weights.
#: Fine-tuning keeps their signs. Other weights agree with about half of them.
_INCEPTION_POSITIVE = (19, 76, 130, 190, 199, 265, 328, 355, 364, 516, 525, 554, 679, 837)
_INCEPTION_NEGATIVE = (1, 4, 58, 112, 140, 163, 164, 193, 202, 301, 302, 337, 540, 549, 552, 697, 751, 855)
#: Names in earlier releases, which the published files still have, and today's.
_FORMER_NAMES: tuple[tuple[str, Any], ...] = (
    (r"(denselayer\d+\.(?:norm|conv))\.([12])\.", r"\1\2."),
    (r"((?:inner|layer)_blocks\.\d+)\.", r"\1.0."),
    (r"rpn\.head\.conv\.", "rpn.head.conv.0.0."),
    (r"mask_fcn(\d)\.", lambda match: f"{int(match[1]) - 1}.0."),
    (r"_head\.conv\.(\d)\.", lambda match: f"_head.conv.{int(match[1]) // 2}.0."),
)
#: Parts whose last layers need not have the number of classes of the main one.
_SIDE_OUTPUTS = re.compile("aux|Aux|mask_|keypoint_|bbox_|regression_head")


def load(source: str, state: State | None, untrained: bool, size: Size | None) -> nn.Module:
    from torchvision import models

    name, _, tag = source.partition(".")
    if name not in models.list_models():
        raise unknown("torchvision model", name, models.list_models())
    known = models.get_model_weights(name).__members__
    if (not known or tag == _FROM_SCRATCH) and state is None and not untrained:
        raise ConceptLensError(
            f"torchvision has no pretrained weights for {source}. Give a checkpoint with --weights."
        )
    if tag and tag not in (*known, _FROM_SCRATCH):
        raise unknown(f"weights of {name}:", tag, known)
    published = known.get(tag) or known.get("DEFAULT")
    if state is not None:
        with explained(f"Cannot build torchvision:{name} for the checkpoint"):
            return _fine_tuned(name, tag, state, published)
    if untrained:
        return _bare(name)
    with explained(
        f"Cannot download torchvision:{name}", "Check the connection, or give a checkpoint with --weights."
    ):
        model = models.get_model(name, weights=published)
    preset = published.transforms()
    side = getattr(preset, "crop_size", None) or getattr(preset, "resize_size", None)
    vars(model).update(
        categories=_categories(published), statistics=_statistics(published), trained_side=side and side[0]
    )
    return model


def _categories(published: Any) -> list[str]:
    return (published and published.meta.get("categories")) or []


def _statistics(published: Any) -> tuple[Any, Any] | None:
    transform = published and published.transforms()
    return (transform.mean, transform.std) if hasattr(transform, "mean") else None


def _bare(name: str, **options: Any) -> nn.Module:
    """The architecture, without the download of a backbone."""
    from torchvision import models

    if "weights_backbone" in inspect.signature(models.get_model_builder(name)).parameters:
        options["weights_backbone"] = None
    if name in ("googlenet", "inception_v3"):
        options = {"init_weights": False, "transform_input": True} | options
    return models.get_model(name, weights=None, **options)


def _fine_tuned(name: str, tag: str, state: State, published: Any) -> nn.Module:
    model = _bare(name, **(options := _optional_parts(name, state)))
    state = _with_todays_names(weights.renamed(state, model), model)
    categories = _categories(published)
    is_classifier = not hasattr(model, "backbone")
    if sizes := _sizes(state, model, len(categories), is_classifier):
        model = _bare(name, **options, **sizes)
    if name.startswith("ssdlite"):
        _fit_ssdlite_tail(model, state)
    for key in weights.differences(state, model).reshaped:
        if _SIDE_OUTPUTS.search(key) and key.endswith(".weight"):
            fine_tuning.resize_layer(model, key.removesuffix(".weight"), state)
    first = next(key for key, module in model.named_modules() if isinstance(module, nn.Conv2d | nn.Conv3d))
    if not hasattr(model, "transform") and fine_tuning.input_channels(state, model, first) != 3:
        fine_tuning.resize_layer(model, first, state)
    last = _last_layer(model)
    if is_classifier:
        state = fine_tuning.fit_head(state, model, last)
    started_published = tag != _FROM_SCRATCH if tag else _guess_start(name, state)
    if name in _WITHOUT_EPSILON and started_published:
        _freeze_without_epsilon(model)
    if hasattr(model, "transform_input"):
        vars(model)["transform_input"] = started_published
    weights.load(state, model)
    outputs = len(state.get(f"{last}.weight", ()))
    if outputs == len(categories) if is_classifier else "num_classes" not in sizes:
        vars(model)["categories"] = categories
    if started_published:
        vars(model)["statistics"] = _statistics(published)
    if name in _PUBLISHED_HAS and not tag:
        note(_start_note(name, started_published, published.name))
    return model


def _optional_parts(name: str, state: State) -> dict[str, Any]:
    if name in ("googlenet", "inception_v3"):
        return {"aux_logits": any("aux1." in key or "AuxLogits." in key for key in state)}
    has_aux = name.startswith(("deeplab", "fcn")) and any("aux_classifier." in key for key in state)
    return {"aux_loss": True} if has_aux else {}


def _with_todays_names(state: State, model: nn.Module) -> State:
    own = model.state_dict().keys()

    def todays(key: str) -> str:
        candidates = [key, *(re.sub(former, new, key) for former, new in _FORMER_NAMES)]
        return next((each for each in candidates if each in own), key)

    return {todays(key): value for key, value in state.items()}


def _last_layer(model: nn.Module) -> str:
    """The one that gives the class scores."""
    layers = [key for key, module in model.named_modules() if isinstance(module, nn.Linear | nn.Conv2d)]
    return [key for key in layers if not _SIDE_OUTPUTS.search(key)][-1]


def _sizes(state: State, model: nn.Module, classes: int, is_classifier: bool) -> dict[str, int]:
    """The builder's arguments in which the checkpoint differs from `model`."""
    reshaped, sizes = weights.differences(state, model).reshaped, {}
    if not is_classifier and (shapes := reshaped.get(f"{_last_layer(model)}.weight")):
        saved, own = shapes
        sizes["num_classes"] = max(1, classes * saved[0] // own[0])  # there may be a score for each anchor
    if shapes := reshaped.get("roi_heads.keypoint_predictor.kps_score_lowres.bias"):
        sizes["num_keypoints"] = shapes[0][0]
    if shapes := reshaped.get("encoder.pos_embedding"):  # these transformers take only squares
        sizes["image_size"] = round((shapes[0][1] - 1) ** 0.5) * vars(model)["patch_size"]
    return sizes


def _fit_ssdlite_tail(model: Any, state: State) -> None:
    """On a pretrained backbone, which is the builder's default, SSDLite's last blocks are twice as wide."""
    from torchvision.models import mobilenet_v3_large
    from torchvision.models.detection import _utils, ssdlite

    if not any(key.startswith("backbone.") for key in weights.differences(state, model).reshaped):
        return

    def norm(channels: int) -> nn.Module:
        return nn.BatchNorm2d(channels, eps=0.001)

    anchors = model.anchor_generator.num_anchors_per_location()
    classes = model.head.classification_head.num_columns
    model.backbone = ssdlite._mobilenet_extractor(mobilenet_v3_large(norm_layer=norm), 6, norm)
    channels = _utils.retrieve_out_channels(model.backbone, (320, 320))
    model.head = ssdlite.SSDLiteHead(channels, anchors, classes, norm)


def _guess_start(name: str, state: State) -> bool:
    """Whether the training seems to have started from the published weights."""
    if name == "inception_v3" and (first := state.get("Conv2d_1a_3x3.conv.weight")) is not None:
        signs = first.flatten().sign().tolist() if first.shape == (32, 3, 3, 3) else [0] * 32 * 27
        agreement = sum(signs[i] for i in _INCEPTION_POSITIVE) - sum(signs[i] for i in _INCEPTION_NEGATIVE)
        return agreement >= 24  # at most 4 of the 32 signs differ
    if name == "googlenet":
        # The published file has auxiliary heads for 1,000 classes, and the builder then removes them.
        has_statistics = any(value.any() for key, value in state.items() if key.endswith("running_mean"))
        return has_statistics and len(state.get("aux1.fc2.bias", range(1000))) == 1000
    if name in _WITHOUT_EPSILON:
        # Only a pretrained backbone's batch normalisation is frozen, and then it counts no steps.
        can_divide = all(value.min() > 0 for key, value in state.items() if key.endswith("running_var"))
        return can_divide and not any(key.endswith("num_batches_tracked") for key in state)
    return True


def _start_note(name: str, started_published: bool, tag: str) -> str:
    if started_published:
        return (
            f"The checkpoint is taken to be fine-tuned from torchvision's {tag} weights, so the model has "
            f"{_PUBLISHED_HAS[name]}. If it was built with weights=None, name it torchvision:{name}.NONE."
        )
    return (
        f"The checkpoint is taken to be built with weights=None. If it was fine-tuned from the {tag} "
        f"weights, name it torchvision:{name}.{tag}, which has {_PUBLISHED_HAS[name]}."
    )


def _freeze_without_epsilon(model: nn.Module) -> None:
    from torchvision.ops import FrozenBatchNorm2d

    for key, module in list(model.named_modules()):
        if isinstance(module, nn.BatchNorm2d):
            fine_tuning.replace(model, key, FrozenBatchNorm2d(module.num_features, eps=0.0))
