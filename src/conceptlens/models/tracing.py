"""Follows places through a forward pass, one PyTorch operator at a time.

This is how any architecture gets its layouts, its padding and its receptive fields without an adapter.
Nothing here looks at activations, so it works as well for a weak signal as for a strong one. After an
operator without a rule, places are lost, until a residual connection brings them back.
"""

from typing import Any

from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from conceptlens.models.marks import mark, uses_of
from conceptlens.models.places import LOST, Origin
from conceptlens.models.rules import Step, rule_for

_DRAWS = {"bernoulli", "native_dropout", "normal", "uniform", "rand", "randn", "randperm", "randint"}


class Tracer(TorchDispatchMode):
    """While active, gives an origin to every tensor that is computed from a marked one."""

    def __init__(self, size: tuple[int, int]) -> None:
        super().__init__()
        self.size = size
        #: Whether the pass has drawn random numbers so far.
        self.random = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        step = Step(func, args, kwargs or {}, self.size)
        result = func(*args, **step.kwargs)
        step.outputs = [each for each in tree_leaves(result) if isinstance(each, Tensor)]
        for tensor in step.inputs:
            uses_of(tensor).count += 1
        name = func.overloadpacket.__name__.removesuffix("_")
        # A single number is no noise: some models draw one to decide about skipping a layer in training.
        self.random |= name.removesuffix("_like") in _DRAWS and step.outputs[0].numel() > 1
        if step.origins and step.outputs and (rule := rule_for(name, func)):
            try:
                found = rule(step) if step.outputs[0].numel() else LOST
            except (
                RuntimeError,
                IndexError,
                TypeError,
            ):  # a form of the operator that the rule does not know
                found = LOST
            if isinstance(found, Origin):
                found = [found if each.shape == step.outputs[0].shape else LOST for each in step.outputs]
            for output, origin in zip(step.outputs, found, strict=True):
                mark(output, origin)
        return result
