"""Records the functions that a pass applies after a chosen tensor, so that they can be applied to another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import count
from typing import Any

from torch import Size, Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import TreeSpec, tree_flatten, tree_leaves, tree_map_only, tree_unflatten
from torch.utils.weak import WeakIdKeyDictionary


class Source(IntEnum):
    """What a tensor depends on. A result has the highest source of its operands."""

    CONSTANT = 0
    CUT = 1
    #: The image, by a way that does not lead through the cut.
    IMAGE = 2


@dataclass(frozen=True)
class Slot:
    index: int


@dataclass(frozen=True)
class Growing:
    """An argument that depends on the number of images, such as a length in a reshape."""

    at_two: int
    per_image: int


@dataclass(frozen=True)
class Call:
    function: Any
    arguments: list[Any]
    structure: TreeSpec
    results: list[Slot]


def _results(function: Any, args: Sequence[Any], result: Any) -> list[Tensor]:
    changed = args[0] if function is Tensor.__setitem__ else result
    return [each for each in tree_leaves(changed) if isinstance(each, Tensor)]


class Recorder(TorchFunctionMode):
    def __init__(self, pixels: Tensor) -> None:
        super().__init__()
        self.calls: list[Call] = []
        #: Tensor → its source and slot.
        self.known = WeakIdKeyDictionary()
        self._slots = map(Slot, count())
        self.note(pixels, Source.IMAGE)

    def note(self, tensor: Tensor, source: Source) -> Slot:
        slot = next(self._slots)
        self.known[tensor] = (source, slot)
        return slot

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        leaves, structure = tree_flatten(tree_map_only(Size, tuple, (args, kwargs or {})))
        known = [self.known.get(each) if isinstance(each, Tensor) else None for each in leaves]
        source = max((each[0] for each in known if each), default=Source.CONSTANT)
        arguments = [each[1] if each else leaf for leaf, each in zip(leaves, known, strict=True)]
        slots = [self.note(tensor, source) for tensor in _results(func, args, result)]
        if slots and source != Source.IMAGE:
            self.calls.append(Call(func, arguments, structure, slots))
        return result


@dataclass(frozen=True)
class Tape:
    calls: list[Call]
    start: Slot
    end: Slot

    def pruned(self) -> Tape:
        """Without the calls that the end does not need."""
        needed, kept = {self.end}, []
        for call in reversed(self.calls):
            if needed.intersection(call.results):
                kept.append(call)
                needed.update(each for each in call.arguments if isinstance(each, Slot))
        return replace(self, calls=kept[::-1])

    def for_any_batch(self, at_three: Tape) -> Tape | None:
        """From this tape, of two images, and one of three. None if they differ in more than lengths."""
        if [(call.function, call.structure) for call in self.calls] != [
            (call.function, call.structure) for call in at_three.calls
        ]:
            return None
        calls = []
        for two, three in zip(self.calls, at_three.calls, strict=True):
            pairs = zip(two.arguments, three.arguments, strict=True)
            calls.append(
                replace(
                    two, arguments=[Growing(a, b - a) if type(a) is int and a != b else a for a, b in pairs]
                )
            )
        return replace(self, calls=calls)

    def play(self, tensor: Tensor, images: int) -> Tensor:
        values = {self.start: tensor}
        last_use = {each: call for call in self.calls for each in call.arguments if isinstance(each, Slot)}

        def resolve(argument: Any) -> Any:
            if isinstance(argument, Growing):
                return argument.at_two + (images - 2) * argument.per_image
            return values[argument] if isinstance(argument, Slot) else argument

        for call in self.calls:
            args, kwargs = tree_unflatten(map(resolve, call.arguments), call.structure)
            results = _results(call.function, args, call.function(*args, **kwargs))
            values.update(zip(call.results, results, strict=True))
            for each in call.arguments:
                if isinstance(each, Slot) and last_use[each] is call:
                    values.pop(each, None)
        return values[self.end]
