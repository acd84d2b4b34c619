"""Folds each batch normalisation into the convolution before it, which saves a pass over its output."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

from conceptlens.models.survey import ModuleOutput

_LIBRARIES = ("torch.", "torchvision.", "timm.", "transformers.")
_NORMS = ("BatchNorm", "BatchNorm2d", "BatchNormAct2d")


@dataclass(frozen=True)
class Fold:
    #: The output of the convolution, which nothing but the normalisation reads.
    convolved: ModuleOutput
    norm: Any

    @cached_property
    def _weights(self) -> tuple[Tensor, Tensor]:
        conv: Any = self.convolved.module
        norm = self.norm
        epsilon = getattr(norm, "eps", 1e-5)  # transformers' frozen normalisations have it built in
        return fuse_conv_bn_weights(
            conv.weight, conv.bias, norm.running_mean, norm.running_var, epsilon, norm.weight, norm.bias
        )

    def forwards(self) -> dict[nn.Module, Callable[[Tensor], Tensor]]:
        """What the two modules compute in place of their own `forward`."""
        conv: Any = self.convolved.module

        def convolve(x: Tensor) -> Tensor:
            return conv._conv_forward(x, *self._weights)

        def activate(x: Tensor) -> Tensor:
            # timm's normalisation includes the activation, which still has to run.
            return self.norm.act(self.norm.drop(x)) if hasattr(self.norm, "act") else x

        return {conv: convolve, self.norm: activate}


def _is_norm(module: nn.Module) -> bool:
    """Only a library's own `forward` is known to compute a plain batch normalisation."""
    forward = type(module).forward
    known = forward.__module__.startswith(_LIBRARIES) and forward.__qualname__.split(".")[0].endswith(_NORMS)
    return known and getattr(module, "running_var", None) is not None


def _is_unpatched(module: nn.Module) -> bool:
    return not (module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module))


def find_folds(outputs: Sequence[ModuleOutput]) -> list[Fold]:
    """Pairs of a plain convolution and a normalisation that is its only reader, each called once."""
    calls = Counter(output.module for output in outputs)
    once = [output for output in outputs if calls[output.module] == 1 and _is_unpatched(output.module)]
    convolved = {
        output.reads: output
        for output in once
        if type(output.module).forward is nn.Conv2d.forward
        and getattr(type(output.module), "_conv_forward", None) is nn.Conv2d._conv_forward
        and output.reads.count == 1
    }
    return [
        Fold(convolved[each.input_reads], each.module)
        for each in once
        if each.input_reads in convolved and _is_norm(each.module)
    ]


@contextmanager
def folded(folds: Iterable[Fold], wanted: Iterable[ModuleOutput]) -> Iterator[None]:
    """Leaves out the folds that would change a wanted output."""
    kept = {output.reads for output in wanted}
    forwards = {
        module: call
        for fold in folds
        if fold.convolved.reads not in kept
        for module, call in fold.forwards().items()
    }
    for module, forward in forwards.items():
        vars(module)["forward"] = forward
    try:
        yield
    finally:
        for module in forwards:
            del vars(module)["forward"]
