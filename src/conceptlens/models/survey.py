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
from conceptlens.models.tracing.marks import ReadCounter, reads_of, trace_of
from conceptlens.models.tracing.positions import UNKNOWN, Lattice, Trace
from conceptlens.models.tracing.tracer import tracing

#: The name of the model's own output, which `named_modules()` leaves empty.
ROOT = "output"

#: The keys and indices that lead to a tensor in what a module returns.
OutputPath = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class ModuleOutput:
    """One tensor that a module returned for one image."""

    module_name: str
    module: nn.Module
    #: Counts the module's calls in a pass from 1.
    call: int
    path: OutputPath
    shape: tuple[int, ...]
    trace: Trace
    #: How many of the pass's steps, as the signature lists them, lie before it.
    depth: int
    #: Whether the model drew random numbers before it.
    random: bool
    reads: ReadCounter
    #: The counter of the module's first input.
    input_reads: ReadCounter | None


@dataclass(frozen=True)
class Survey:
    outputs: list[ModuleOutput]
    #: Those of the model as a whole.
    returned: list[ModuleOutput]
    signature: list[str]


def tensors(value: Any, path: OutputPath = ()) -> Iterator[tuple[OutputPath, Tensor]]:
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
    outputs: list[ModuleOutput] = []
    calls: Counter[str] = Counter()
    signature = Signature(lambda tensor: trace_of(tensor) is not None)

    def record(name: str, module: nn.Module, inputs: tuple[Any, ...], result: Any) -> None:
        calls[name] += 1
        first = reads_of(inputs[0]) if inputs and trace_of(inputs[0]) else None
        paths: dict[Tensor, OutputPath] = {}
        for path, tensor in tensors(result):
            paths.setdefault(tensor, path)
        for tensor, path in paths.items():
            trace = trace_of(tensor)
            outputs.append(
                ModuleOutput(
                    module_name=name,
                    module=module,
                    call=calls[name],
                    path=path,
                    shape=tuple(tensor.shape),
                    trace=trace or UNKNOWN,
                    depth=len(signature.lines),
                    random=tracer.random,
                    reads=reads_of(tensor) if trace else ReadCounter(),
                    input_reads=first,
                )
            )

    with ExitStack() as stack:
        for name, module in model.named_modules():
            if not isinstance(module, torch.jit.ScriptModule):
                stack.enter_context(module.register_forward_hook(partial(record, name or ROOT)))
        with tracing(pixels, frame, size) as tracer, signature:
            call(pixels)
    return Survey(outputs, [each for each in outputs if each.module is model], signature.lines)
