"""Follows positions through a forward pass, one PyTorch operator at a time.

This is how any architecture gets its layouts, its padding and its receptive fields without an adapter.
Nothing here looks at activations, so it works as well for a weak signal as for a strong one. After an
operator without a rule, positions are unknown, until a residual connection brings them back.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import BaseTorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from conceptlens.models.tracing.marks import mark, reads_of
from conceptlens.models.tracing.positions import UNKNOWN, Lattice, Trace
from conceptlens.models.tracing.rules import OperatorCall, Rule, rule_for

_RANDOM = {"bernoulli", "native_dropout", "normal", "uniform", "rand", "randn", "randperm", "randint"}
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


class Tracer(TorchDispatchMode):
    """While active, gives a trace to every tensor that is computed from a traced one."""

    def __init__(self, size: tuple[int, int]) -> None:
        super().__init__()
        self.size = size
        #: Whether the pass has drawn random numbers so far.
        self.random = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call = OperatorCall(func, args, kwargs or {}, self.size)
        if _is_composite(func):
            with self:  # so that its parts come back here
                return func._op_dk(_COMPOSITE, *args, **call.kwargs)
        result = func(*args, **call.kwargs)
        call.outputs = [each for each in tree_leaves(result) if isinstance(each, Tensor)]
        for tensor in call.inputs:
            reads_of(tensor).count += 1
        # A single number is no noise: some models draw one to decide about skipping a layer in training.
        if call.name.removesuffix("_like") in _RANDOM and call.outputs[0].numel() > 1:
            self.random = True
        if call.traces and call.outputs and (rule := rule_for(call.name, func)):
            for output, trace in zip(call.outputs, _apply(rule, call), strict=True):
                mark(output, trace)
        return result


def _is_composite(operator: Any) -> bool:
    """Whether PyTorch defines the operator by simpler ones, as it does `linear` by `addmm`.

    It usually takes such an operator apart before the tracer sees it. It does not in inference mode, nor on
    a device with a kernel of its own for the whole, such as `linear` on Apple GPUs.
    """
    return operator.namespace == "aten" and torch._C._dispatch_has_kernel_for_dispatch_key(
        operator.name(), _COMPOSITE
    )


def _apply(rule: Rule, call: OperatorCall) -> list[Trace]:
    """One trace for each output."""
    first = call.outputs[0]
    try:
        found = rule(call) if first.numel() else UNKNOWN
    except (RuntimeError, IndexError, TypeError):  # a form of the operator that the rule does not know
        found = UNKNOWN
    if isinstance(found, list):
        return found
    # Further outputs of another shape are by-products, such as a normalisation's mean.
    return [found if each.shape == first.shape else UNKNOWN for each in call.outputs]


@contextmanager
def tracing(pixels: Tensor, frame: Lattice, size: tuple[int, int]) -> Iterator[Tracer]:
    """Traces what is computed from `pixels`, the model's input for one image.

    `frame` says where those pixels lie in that image, which has `size`.
    """
    mark(pixels, Trace(frame.positions(*pixels.shape[-2:])[None, None]))
    # Under any function mode, PyTorch's transformer layers do without their fused kernels.
    with torch.no_grad(), Tracer(size) as tracer, BaseTorchFunctionMode():
        yield tracer
