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


class Dependence(IntEnum):
    """What a tensor depends on. A result has the highest dependence of its operands."""

    CONSTANT = 0
    #: The image, but only through the tensor at which the network is cut in two.
    CUT = 1
    #: The image, by a way that does not lead through the cut.
    IMAGE = 2


@dataclass(frozen=True)
class Slot:
    """Stands for a tensor of the pass, as a variable does in a program."""

    index: int


@dataclass(frozen=True)
class BatchDependent:
    """An argument that depends on the number of images, such as a length in a reshape."""

    at_two: int
    per_image: int


@dataclass(frozen=True)
class RecordedCall:
    function: Any
    arguments: list[Any]
    structure: TreeSpec
    results: list[Slot]


def _for_any_batch(at_two: Any, at_three: Any) -> Any:
    if type(at_two) is int and at_two != at_three:
        return BatchDependent(at_two, at_three - at_two)
    return at_two


def _results(function: Any, args: Sequence[Any], result: Any) -> list[Tensor]:
    changed = args[0] if function is Tensor.__setitem__ else result
    return [each for each in tree_leaves(changed) if isinstance(each, Tensor)]


class Recorder(TorchFunctionMode):
    """While active, lists the calls whose results do not depend on the image, except through the cut."""

    def __init__(self, pixels: Tensor) -> None:
        super().__init__()
        self.calls: list[RecordedCall] = []
        #: Tensor → its dependence and slot.
        self.known = WeakIdKeyDictionary()
        self._slots = map(Slot, count())
        self.note(pixels, Dependence.IMAGE)

    def note(self, tensor: Tensor, dependence: Dependence) -> Slot:
        slot = next(self._slots)
        self.known[tensor] = (dependence, slot)
        return slot

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        leaves, structure = tree_flatten(tree_map_only(Size, tuple, (args, kwargs or {})))
        known = [self.known.get(each) if isinstance(each, Tensor) else None for each in leaves]
        dependence = max((each[0] for each in known if each), default=Dependence.CONSTANT)
        arguments = [each[1] if each else leaf for leaf, each in zip(leaves, known, strict=True)]
        slots = [self.note(tensor, dependence) for tensor in _results(func, args, result)]
        if slots and dependence != Dependence.IMAGE:
            self.calls.append(RecordedCall(func, arguments, structure, slots))
        return result


@dataclass(frozen=True)
class Tape:
    """The calls that lead from the tensor in the slot `start` to the one in `end`."""

    calls: list[RecordedCall]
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
        steps, other_steps = (
            [(call.function, call.structure) for call in tape.calls] for tape in (self, at_three)
        )
        if steps != other_steps:
            return None
        calls = [
            replace(two, arguments=list(map(_for_any_batch, two.arguments, three.arguments)))
            for two, three in zip(self.calls, at_three.calls, strict=True)
        ]
        return replace(self, calls=calls)

    def play(self, tensor: Tensor, images: int) -> Tensor:
        values = {self.start: tensor}
        last_use = {each: call for call in self.calls for each in call.arguments if isinstance(each, Slot)}

        def resolve(argument: Any) -> Any:
            if isinstance(argument, BatchDependent):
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
