"""A name for everything that decides a model's grids, which is the same on any device."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from conceptlens.files import digest

#: These leave the values as they are. They differ between devices and between releases of a library.
_NEUTRAL = {"__get__", "to", "cpu", "cuda", "float", "type", "type_as", "contiguous", "clone", "detach"}
_NEUTRAL |= {"view", "reshape", "flatten", "unflatten"}


def _constant(tensor: Tensor) -> str:
    """Roughly, because a computed constant may differ in its last bits from device to device."""
    values = tensor.detach().cpu().flatten().double()
    shown = values if len(values) <= 16 else values.nan_to_num(0, 0, 0).abs().mean()[None]
    return " ".join(f"{value:.4g}" for value in shown.tolist())


class Signature(TorchFunctionMode):
    """Lists the functions that a pass applies to the image, with their settings.

    Two models with the same weights differ here if one has another stride, activation or `forward`.
    """

    def __init__(self, from_image: Callable[[Tensor], bool]) -> None:
        super().__init__()
        self.from_image = from_image
        self.lines: list[str] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if name not in _NEUTRAL and any(
            map(self.from_image, tree_leaves(args[0] if name == "__setitem__" else result))
        ):
            self.lines.append(" ".join([name, *map(self._describe, tree_leaves((args, kwargs)))]))
        return result

    def _describe(self, value: Any) -> str:
        if isinstance(value, Tensor):
            return "" if self.from_image(value) or isinstance(value, nn.Parameter) else _constant(value)
        return repr(value) if isinstance(value, int | float | str | slice) else ""


def tensor_digest(tensor: Tensor) -> str:
    plain = tensor.detach().to_dense().cpu().contiguous().flatten()
    return digest(str(tuple(tensor.shape)), plain.view(torch.uint8).numpy().data)


def weight_digests(model: nn.Module) -> Iterable[str]:
    """Parameters and saved buffers. Other buffers are derived, and count as constants."""
    for name, value in model.state_dict().items():
        if isinstance(value, Tensor) and not name.endswith("num_batches_tracked"):
            yield tensor_digest(value)
