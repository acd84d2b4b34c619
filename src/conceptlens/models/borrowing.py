"""Using someone's module and giving it back as it was."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from conceptlens.errors import ConceptLensError


@contextmanager
def _restored(tables: list[dict[str, Any]]) -> Iterator[None]:
    saved = [dict(table) for table in tables]
    try:
        yield
    finally:
        for table, content in zip(tables, saved, strict=True):
            table.clear()
            table.update(content)


def borrowed(model: nn.Module) -> AbstractContextManager[None]:
    """Afterwards every attribute, parameter, buffer and hook is the object that it was before."""
    tables = [vars(module) for module in model.modules()]
    tables += [value for table in tables for value in table.values() if type(value) in (dict, OrderedDict)]
    return _restored(tables)


def attributes_restored(model: nn.Module) -> AbstractContextManager[None]:
    """Like `borrowed`, for plain attributes only, which is quick enough to do for each pass."""
    return _restored([vars(module) for module in model.modules()])


def prepare(model: nn.Module, device: torch.device, memory_format: torch.memory_format) -> None:
    """Puts frozen float32 stand-ins in place of the model's tensors, which are left untouched."""
    stand_ins: dict[Tensor, Tensor] = {}

    def stand_in(tensor: Tensor) -> Tensor:
        if tensor.is_meta or nn.parameter.is_lazy(tensor):
            raise ConceptLensError("Some of the model's weights have no values yet. Load its weights first.")
        new = tensor.detach().to(device, torch.float32 if tensor.is_floating_point() else None)
        if new.is_inference():  # no gradient could pass through it
            new = new.clone()
        if new.ndim == 4:
            new = new.to(memory_format=memory_format)
        return nn.Parameter(new, requires_grad=False) if isinstance(tensor, nn.Parameter) else new

    for module in model.modules():
        # Not `.eval()`: it calls `.train(False)`, which some wrappers take as an order to train.
        module.training = False
        for table in (module._parameters, module._buffers, vars(module)):
            for name, value in list(table.items()):
                if isinstance(value, Tensor):
                    if value not in stand_ins:
                        stand_ins[value] = stand_in(value)
                    table[name] = stand_ins[value]  # type: ignore[assignment]
