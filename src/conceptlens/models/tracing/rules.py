"""What each PyTorch operator does to the positions of its operands."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from conceptlens.models.tracing import windows
from conceptlens.models.tracing.marks import mark, trace_of
from conceptlens.models.tracing.positions import (
    NO_POSITION,
    UNKNOWN,
    Trace,
    averaged,
    combined,
    compact,
    joint_field,
    pooled,
)


class OperatorCall:
    """One call of an operator, as a rule sees it."""

    def __init__(self, operator: Any, args: Sequence[Any], kwargs: dict[str, Any], size: tuple[int, int]):
        self.operator, self.args, self.kwargs = operator, args, kwargs
        #: The same for an operator and its in-place form.
        self.name: str = operator.overloadpacket.__name__.removesuffix("_")
        #: The image's height and width.
        self.size = size
        #: The operands that depend on the image, and their traces.
        self.inputs = [each for each in tree_leaves((args, kwargs)) if trace_of(each)]
        self.traces = [trace_of(each) or UNKNOWN for each in self.inputs]
        #: The trace and the shape of the first operand.
        first = args[0] if args else None
        self.trace = trace_of(first) or UNKNOWN
        self.shape = first.shape if isinstance(first, Tensor) else torch.Size()
        self.outputs: list[Tensor] = []

    def argument(self, name: str, default: Any = None) -> Any:
        """By its name in the operator's schema, whether it was passed by position or by keyword."""
        names = [each.name for each in self.operator._schema.arguments]
        return {**dict(zip(names, self.args, strict=False)), **self.kwargs}.get(name, default)


#: Gives the trace of the operator's output, or one trace for each output.
Rule = Callable[[OperatorCall], Trace | list[Trace]]


def _positions(tensor: Tensor) -> Tensor:
    """For a part of a larger tensor, such as a class token: unknown or constant values have no position."""
    positions = (trace_of(tensor) or UNKNOWN).positions
    return torch.full((1,) * tensor.ndim, NO_POSITION) if positions is None else positions


def _elementwise(call: OperatorCall) -> Trace:
    return combined(call.traces, call.outputs[0].ndim)


def _mixing(call: OperatorCall) -> Trace:
    """Attention and the like: each output keeps the position of its query."""
    return (trace_of(call.args[0]) or pooled(len(call.shape))).made_global()


def _moved(call: OperatorCall) -> Trace | list[Trace]:
    """Values are only rearranged, so the same operator rearranges their positions."""
    if call.trace.positions is None or len(call.traces) > 1:
        return UNKNOWN
    args, kwargs = tree_map_only(Tensor, Tensor.cpu, (call.args[1:], call.kwargs))
    moved = call.operator(call.trace.positions.expand(call.shape), *args, **kwargs)
    return [Trace(compact(each), call.trace.field) for each in tree_leaves(moved)]


def _reshaped(call: OperatorCall) -> Trace:
    if call.trace.positions is None or call.outputs[0].numel() != call.shape.numel():
        return UNKNOWN
    return Trace(
        compact(call.trace.positions.expand(call.shape).reshape(call.outputs[0].shape)), call.trace.field
    )


def _restrided(call: OperatorCall) -> Trace:
    """PyTorch changes the strides of a pooled vector to keep it channels-last. Nothing else is followed."""
    return call.trace if call.outputs[0].shape == call.shape and call.trace.position_count == 1 else UNKNOWN


def _joined(call: OperatorCall) -> Trace:
    if not any(trace.position_count for trace in call.traces):
        return UNKNOWN
    parts = [_positions(each).expand(each.shape) for each in call.args[0]]
    return Trace(compact(call.operator(parts, *call.args[1:], **call.kwargs)), joint_field(call.traces))


def _padded(call: OperatorCall) -> Trace:
    if call.trace.positions is None:
        return UNKNOWN
    padding = call.args[1]
    shape = list(call.trace.positions.shape)
    for axis in range(1, len(padding) // 2 + 1):
        if any(padding[2 * axis - 2 : 2 * axis]):
            shape[-axis] = call.shape[-axis]
    positions = torch.constant_pad_nd(call.trace.positions.expand(shape), padding, NO_POSITION)
    return Trace(positions, call.trace.field)


def _copied(call: OperatorCall) -> Trace:
    """Pasting into a part of a canvas, as detectors do to pad a batch, also traces the canvas."""
    target, source = call.args[:2]
    trace = combined([trace_of(source) or pooled(source.ndim)], target.ndim)
    if (canvas := target._base) is not None and trace.positions is not None:
        # With the canvas's strides, the target's strides and offset pick the same part of the positions.
        positions = torch.empty_strided(canvas.shape, canvas.stride(), dtype=torch.complex64)
        positions.copy_(_positions(canvas))
        offset = target.storage_offset() - canvas.storage_offset()
        positions.as_strided(target.shape, target.stride(), offset).copy_(trace.positions)
        mark(canvas, Trace(compact(positions), joint_field([trace, trace_of(canvas) or trace])))
    return trace


def _reduced(call: OperatorCall) -> Trace:
    axes = call.argument("dim")
    axes = [axes] if isinstance(axes, int) else list(axes or range(len(call.shape)))
    trace = averaged(call.trace, axes)
    if trace.positions is None or call.outputs[0].ndim == len(call.shape):
        return trace
    return Trace(trace.positions.squeeze(axes), trace.field)


def _normalised(call: OperatorCall) -> Trace:
    """Over channels, this keeps the field. Over tokens, it lets the whole image in."""
    axis = call.argument("dim")
    axes = range(-len(call.argument("normalized_shape")), 0) if axis is None else [axis]
    trace = averaged(call.trace, axes)
    return call.trace.made_global() if trace.position_count == 1 else trace


def _batch_normalised(call: OperatorCall) -> Trace:
    return call.trace.made_global() if call.argument("training") else call.trace


def _matrix_product(call: OperatorCall) -> Trace:
    """A product sums over the left operand's columns and the right operand's rows."""
    left, right = (trace_of(each) for each in call.args[-2:])
    if left is None:  # weights times features
        return averaged(right, [-2]) if right else _elementwise(call)
    rows = averaged(left, [-1])
    if right is None:  # features times weights
        return rows
    # Both depend on the image, as in attention. The result takes the positions of the queries, its rows.
    if rows.positions is None:
        return UNKNOWN
    if rows.positions.shape[-2] > 1:
        return rows.made_global()
    return max(rows, averaged(right, [-2]), key=lambda side: side.position_count).made_global()


def _overwritten(call: OperatorCall) -> Trace:
    """Writing constants into a tensor leaves its positions as they are."""
    return UNKNOWN if trace_of(call.argument("values")) else call.trace


def _windowed(call: OperatorCall) -> Trace:
    """A convolution or a pooling window."""
    weight = call.argument("weight")
    if call.argument("transposed"):
        return _resized(call)
    kernel = call.argument("kernel_size") if weight is None else weight.shape[2:]
    if len(kernel) == 1 and weight is not None:
        # A 1-D convolution over tokens mixes them in an order that need not be the image's.
        same_length = call.outputs[0].shape[2:] == call.shape[2:]
        return averaged(call.trace, [1]).made_global() if same_length else UNKNOWN
    window = windows.Window.of(
        kernel,
        call.argument("stride") or kernel,
        call.argument("padding", [0]),
        call.argument("dilation", [1]),
    )
    return windows.slide(call.trace, call.shape, call.outputs[0].shape, window, call.size)


def _unfolded(call: OperatorCall) -> Trace:
    window = windows.Window.of(*map(call.argument, ("kernel_size", "stride", "padding", "dilation")))
    trace = windows.slide(call.trace, call.shape, window.output(call.shape), window, call.size)
    return trace if trace.positions is None else Trace(trace.positions.flatten(-2), trace.field)


def _resized(call: OperatorCall) -> Trace:
    return windows.resize(call.trace, call.shape, call.outputs[0].shape, call.size)


def _deformed(call: OperatorCall) -> Trace:
    """A deformable convolution keeps its grid, but may read anywhere."""
    return _resized(call).made_global()


_OPERATORS: dict[Rule, str] = {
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
    _matrix_product: "mm bmm addmm baddbmm",
    _windowed: "convolution _convolution max_pool2d max_pool2d_with_indices avg_pool2d",
    _unfolded: "im2col",
    _resized: "_adaptive_avg_pool2d adaptive_max_pool2d pixel_shuffle max_unpool2d",
    _deformed: "deform_conv2d",
}
RULES = {name: rule for rule, names in _OPERATORS.items() for name in names.split()}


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
    return RULES.get(name, lambda call: UNKNOWN)
