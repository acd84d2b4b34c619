"""Folds each batch normalisation into the convolution before it, which saves a pass over its output.

norm(conv(x)) = conv'(x),  with  s = γ / √(σ² + ε),  W' = s·W  and  b' = s·(b − μ) + β
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from torch import Tensor, nn

from conceptlens.models.survey import Output

_LIBRARIES = ("torch.", "torchvision.", "timm.", "transformers.")
_NORMS = ("BatchNorm", "BatchNorm2d", "BatchNormAct2d")


@dataclass(frozen=True)
class Fold:
    #: The output of the convolution, which nothing but the normalisation reads.
    between: Output
    norm: Any

    @cached_property
    def _weights(self) -> tuple[Tensor, Tensor]:
        conv: Any = self.between.module
        norm = self.norm
        scale = (norm.running_var + getattr(norm, "eps", 1e-5)).rsqrt() * (
            1 if norm.weight is None else norm.weight
        )
        bias = scale * ((0 if conv.bias is None else conv.bias) - norm.running_mean)
        return conv.weight * scale.view(-1, 1, 1, 1), bias + (0 if norm.bias is None else norm.bias)

    def forwards(self) -> dict[nn.Module, Callable[[Tensor], Tensor]]:
        conv: Any = self.between.module
        activation = getattr(self.norm, "act", None)  # timm's normalisation includes it
        return {
            conv: lambda x: conv._conv_forward(x, *self._weights),
            self.norm: lambda x: x if activation is None else activation(self.norm.drop(x)),
        }


def _is_norm(module: nn.Module) -> bool:
    """Only a library's own `forward` is known to compute the formula above."""
    forward = type(module).forward
    known = forward.__module__.startswith(_LIBRARIES) and forward.__qualname__.split(".")[0].endswith(_NORMS)
    return known and getattr(module, "running_var", None) is not None


def _untouched(module: nn.Module) -> bool:
    return not (module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module))


def find_folds(outputs: Sequence[Output]) -> list[Fold]:
    calls = Counter(output.module for output in outputs)
    once = [output for output in outputs if calls[output.module] == 1 and _untouched(output.module)]
    convolved = {
        output.uses: output
        for output in once
        if type(output.module).forward is nn.Conv2d.forward
        and getattr(type(output.module), "_conv_forward", None) is nn.Conv2d._conv_forward
        and output.uses.count == 1
    }
    return [
        Fold(convolved[each.input], each.module)
        for each in once
        if each.input in convolved and _is_norm(each.module)
    ]


@contextmanager
def folded(folds: Iterable[Fold], wanted: Iterable[Output]) -> Iterator[None]:
    """Leaves out the folds that would change a wanted output."""
    kept = {output.uses for output in wanted}
    forwards = {
        module: call
        for fold in folds
        if fold.between.uses not in kept
        for module, call in fold.forwards().items()
    }
    for module, forward in forwards.items():
        vars(module)["forward"] = forward
    try:
        yield
    finally:
        for module in forwards:
            del vars(module)["forward"]
