"""One traced pass that lists every output of every module."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, fields, is_dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from conceptlens.models.fingerprint import Signature
from conceptlens.models.places import LOST, Lattice, Origin
from conceptlens.models.tracing import Tracer, mark, origin_of

#: The name of the model's own output, which `named_modules()` leaves empty.
ROOT = "output"


@dataclass(frozen=True, eq=False)
class Output:
    """One tensor that a module returned for one image."""

    module_name: str
    module: nn.Module
    #: Counts the module's calls in a pass from 1.
    call: int
    #: The keys and indices that lead to the tensor.
    path: tuple[str, ...]
    shape: tuple[int, ...]
    origin: Origin
    #: How much of the signature lies before it.
    depth: int
    #: Whether the model drew random numbers before it.
    random: bool


@dataclass(frozen=True)
class Survey:
    outputs: list[Output]
    signature: list[str]


def tensors(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Tensor]]:
    """Every tensor in nested tuples, lists, dicts and dataclasses, with its path."""
    if isinstance(value, Tensor):
        yield path, value
    elif isinstance(value, Mapping | list | tuple):
        for key, each in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from tensors(each, (*path, str(key)))
    elif is_dataclass(value):
        yield from tensors({field.name: getattr(value, field.name) for field in fields(value)}, path)


def survey(
    model: nn.Module, call: Callable[[Tensor], Any], pixels: Tensor, frame: Lattice, size: tuple[int, int]
) -> Survey:
    """`pixels` is the model's input for one image, and `frame` says where they lie in that image."""
    outputs: list[Output] = []
    calls: Counter[str] = Counter()
    tracer = Tracer(size)
    signature = Signature(lambda tensor: origin_of(tensor) is not None)

    def record(name: str, module: nn.Module, _: Any, result: Any) -> None:
        calls[name] += 1
        seen = set()
        for path, tensor in tensors(result):
            if id(tensor) not in seen:
                seen.add(id(tensor))
                origin, shape = origin_of(tensor) or LOST, tuple(tensor.shape)
                outputs.append(
                    Output(
                        name, module, calls[name], path, shape, origin, len(signature.lines), tracer.random
                    )
                )

    mark(pixels, Origin(frame.places(*pixels.shape[-2:])[None, None]))
    with ExitStack() as stack:
        for name, module in model.named_modules():
            if not isinstance(module, torch.jit.ScriptModule):
                stack.enter_context(module.register_forward_hook(partial(record, name or ROOT)))
        with torch.no_grad(), tracer, signature:
            call(pixels)
    return Survey(outputs, signature.lines)
