"""What each PyTorch operator does to the places of its operands."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from conceptlens.models import windows
from conceptlens.models.marks import ATTRIBUTE, mark, origin_of
from conceptlens.models.places import LOST, NOWHERE, Origin, averaged, combined, compact, joint_reach, pooled


class Step:
    """One call of an operator."""

    def __init__(self, operator: Any, args: Sequence[Any], kwargs: dict[str, Any], size: tuple[int, int]):
        self.operator, self.args, self.kwargs, self.size = operator, args, kwargs, size
        self.inputs = [each for each in tree_leaves((args, kwargs)) if origin_of(each)]
        self.origins: list[Origin] = [getattr(each, ATTRIBUTE) for each in self.inputs]
        self.origin = (origin_of(args[0]) if args else None) or LOST
        self.shape = args[0].shape if args and isinstance(args[0], Tensor) else torch.Size()
        self.outputs: list[Tensor] = []

    def argument(self, name: str, default: Any = None) -> Any:
        names = [each.name for each in self.operator._schema.arguments]
        return {**dict(zip(names, self.args, strict=False)), **self.kwargs}.get(name, default)


Rule = Callable[[Step], Origin | list[Origin]]


def _places(tensor: Tensor) -> Tensor:
    places = (origin_of(tensor) or LOST).places
    return torch.full((1,) * tensor.ndim, NOWHERE) if places is None else places


def _elementwise(step: Step) -> Origin:
    return combined(step.origins, step.outputs[0].ndim)


def _mixing(step: Step) -> Origin:
    """Attention and the like: each output keeps the place of its query."""
    return (origin_of(step.args[0]) or pooled(len(step.shape))).distant()


def _moved(step: Step) -> Origin | list[Origin]:
    """Values are only rearranged, so the same operator rearranges their places."""
    if step.origin.places is None or len(step.origins) > 1:
        return LOST
    args, kwargs = tree_map_only(Tensor, Tensor.cpu, (step.args[1:], step.kwargs))
    moved = step.operator(step.origin.places.expand(step.shape), *args, **kwargs)
    return [Origin(compact(each), step.origin.reach) for each in tree_leaves(moved)]


def _reshaped(step: Step) -> Origin:
    if step.origin.places is None or step.outputs[0].numel() != step.shape.numel():
        return LOST
    return Origin(
        compact(step.origin.places.expand(step.shape).reshape(step.outputs[0].shape)), step.origin.reach
    )


def _restrided(step: Step) -> Origin:
    return step.origin if step.outputs[0].shape == step.shape and step.origin.detail == 1 else LOST


def _joined(step: Step) -> Origin:
    if not any(origin.detail for origin in step.origins):
        return LOST
    parts = [_places(each).expand(each.shape) for each in step.args[0]]
    return Origin(compact(step.operator(parts, *step.args[1:], **step.kwargs)), joint_reach(step.origins))


def _padded(step: Step) -> Origin:
    if step.origin.places is None:
        return LOST
    padding = step.args[1]
    shape = list(step.origin.places.shape)
    for axis in range(1, len(padding) // 2 + 1):
        if any(padding[2 * axis - 2 : 2 * axis]):
            shape[-axis] = step.shape[-axis]
    places = torch.constant_pad_nd(step.origin.places.expand(shape), padding, NOWHERE)
    return Origin(places, step.origin.reach)


def _copied(step: Step) -> Origin:
    """Pasting into a part of a canvas, as detectors do to pad a batch, also places the canvas."""
    target, source = step.args[:2]
    origin = combined([origin_of(source) or pooled(source.ndim)], target.ndim)
    if (canvas := target._base) is not None and origin.places is not None:
        places = torch.empty_strided(canvas.shape, canvas.stride(), dtype=torch.complex64).copy_(
            _places(canvas)
        )
        offset = target.storage_offset() - canvas.storage_offset()
        places.as_strided(target.shape, target.stride(), offset).copy_(origin.places)
        mark(canvas, Origin(compact(places), joint_reach([origin, origin_of(canvas) or origin])))
    return origin


def _reduced(step: Step) -> Origin:
    axes = step.argument("dim")
    axes = [axes] if isinstance(axes, int) else list(axes or range(len(step.shape)))
    origin = averaged(step.origin, axes)
    if origin.places is None or step.outputs[0].ndim == len(step.shape):
        return origin
    return Origin(origin.places.squeeze(axes), origin.reach)


def _normalised(step: Step) -> Origin:
    """Over channels, this keeps the field. Over positions, it lets the whole image in."""
    axis = step.argument("dim")
    axes = range(-len(step.argument("normalized_shape")), 0) if axis is None else [axis]
    origin = averaged(step.origin, axes)
    return step.origin.distant() if origin.detail == 1 else origin


def _batch_normalised(step: Step) -> Origin:
    return step.origin.distant() if step.argument("training") else step.origin


def _product(step: Step) -> Origin:
    """Between queries and keys, the result takes the places of the queries, which are its rows."""
    left, right = (origin_of(each) for each in step.args[-2:])
    sides = [averaged(origin, [axis]) for origin, axis in ((left, -1), (right, -2)) if origin]
    if len(sides) < 2:
        return sides[0] if sides else _elementwise(step)
    rows = sides[0].places
    if rows is not None and rows.shape[-2] > 1:
        return sides[0].distant()
    return LOST if rows is None else max(sides, key=lambda side: side.detail).distant()


def _overwritten(step: Step) -> Origin:
    return LOST if origin_of(step.argument("values")) else step.origin


def _slid(step: Step) -> Origin:
    """A convolution or a pooling window."""
    weight = step.argument("weight")
    if step.argument("transposed"):
        return _resized(step)
    kernel = step.argument("kernel_size") if weight is None else weight.shape[2:]
    if len(kernel) == 1 and weight is not None:
        return averaged(step.origin, [1]).distant() if step.outputs[0].shape[2:] == step.shape[2:] else LOST
    window = windows.Window.of(
        kernel,
        step.argument("stride") or kernel,
        step.argument("padding", [0]),
        step.argument("dilation", [1]),
    )
    return windows.slide(step.origin, step.shape, step.outputs[0].shape, window, step.size)


def _unfolded(step: Step) -> Origin:
    window = windows.Window.of(*map(step.argument, ("kernel_size", "stride", "padding", "dilation")))
    origin = windows.slide(step.origin, step.shape, window.output(step.shape), window, step.size)
    return origin if origin.places is None else Origin(origin.places.flatten(-2), origin.reach)


def _resized(step: Step) -> Origin:
    return windows.resize(step.origin, step.shape, step.outputs[0].shape, step.size)


def _deformed(step: Step) -> Origin:
    return _resized(step).distant()


_NAMES: dict[Rule, str] = {
    _elementwise: "_to_copy clone detach alias lift_fresh hardswish hardsigmoid hardtanh gelu mish elu "
    "leaky_relu _prelu_kernel softplus log_sigmoid_forward rrelu_with_noise masked_fill where "
    "floor_divide native_dropout threshold",
    _moved: "permute transpose t slice select expand split split_with_sizes unsafe_split unbind unfold "
    "roll flip index index_select gather repeat pixel_unshuffle channel_shuffle",
    _overwritten: "index_put",
    _reshaped: "view _unsafe_view _reshape_alias squeeze unsqueeze view_as_real view_as_complex",
    _restrided: "as_strided",
    _joined: "cat stack",
    _padded: "constant_pad_nd reflection_pad2d replication_pad2d",
    _copied: "copy",
    _reduced: "mean sum amax amin max min var std var_mean std_mean linalg_vector_norm logsumexp",
    _normalised: "native_layer_norm _fused_rms_norm _softmax _safe_softmax _log_softmax",
    _batch_normalised: "native_batch_norm cudnn_batch_norm miopen_batch_norm _native_batch_norm_legit "
    "_native_batch_norm_legit_no_training",
    _mixing: "native_group_norm cumsum",
    _product: "mm bmm addmm baddbmm",
    _slid: "convolution _convolution max_pool2d max_pool2d_with_indices avg_pool2d",
    _unfolded: "im2col",
    _resized: "_adaptive_avg_pool2d adaptive_max_pool2d pixel_shuffle max_unpool2d",
    _deformed: "deform_conv2d",
}
RULES = {name: rule for rule, names in _NAMES.items() for name in names.split()}


def rule_for(name: str, operator: Any) -> Rule | None:
    """None if the result takes only its shape from the operands."""
    if name.startswith("new_") or name.endswith("_like"):
        return None
    if torch.Tag.pointwise in operator.tags:
        return _elementwise
    if "upsample_" in name:
        return _resized
    if "scaled_dot_product" in name:
        return _mixing
    return RULES.get(name, lambda step: LOST)
