"""Hooks that hand over the outputs of chosen layers during a pass."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from typing import Any

from torch import Tensor

from conceptlens.models.catalogue import Tap
from conceptlens.models.survey import tensors


@contextmanager
def tapped(taps: Iterable[Tap], receive: Callable[[Tap, Tensor], None]) -> Iterator[None]:
    """For one pass. `receive` must copy what it keeps: the next module may change the tensor in place."""

    def hook_for(tap: Tap) -> Callable[[Any, Any, Any], None]:
        calls = count(1)

        def hook(_module: Any, _inputs: Any, result: Any) -> None:
            if (
                next(calls) == tap.output.call
                and (found := dict(tensors(result)).get(tap.output.path)) is not None
            ):
                receive(tap, found)

        return hook

    with ExitStack() as stack:
        for tap in taps:
            stack.enter_context(tap.output.module.register_forward_hook(hook_for(tap)))
        yield
