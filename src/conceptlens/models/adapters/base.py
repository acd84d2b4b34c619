"""What an adapter knows of a model beyond what tracing finds."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from torch import nn

from conceptlens.models.predictions.plain import infer_reader
from conceptlens.models.predictions.reader import Reader
from conceptlens.models.sizes import SideLimits, Size
from conceptlens.models.survey import Survey

#: Small objects need about this much.
FREE_SIZE = (480, 640)
IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
UNCHANGED = ((0.0,), (1.0,))


@dataclass(frozen=True)
class OwnInput:
    """How a model's own library sizes the images that it scores the model on."""

    size: Size
    #: The limits of the shorter and the longer side, where each image is scaled to those.
    limits: tuple[int, int] | None = None
    #: Whether each image is stretched to `size`.
    fixed: bool = False
    #: False where this is only the library's default, and the model may have been trained otherwise.
    stated: bool = True

    @staticmethod
    def limited(shorter: int, longer: int, multiple: int = 1, stated: bool = True) -> "OwnInput":
        return OwnInput(SideLimits(shorter, longer, multiple)(FREE_SIZE), (shorter, longer), stated=stated)

    def options(self) -> dict[str, Any]:
        """The model options that, with `size`, say the same."""
        if self.limits:
            return {"size_limits": list(self.limits)}
        return {"fixed_size": True} if self.fixed else {}


@dataclass
class Adapter:
    call: Callable[[Any], Any]
    #: The input sizes to try, in order, where the user names none.
    sizes: Sequence[Size] = (FREE_SIZE, (224, 224))
    #: The size that the model was trained at, if it says.
    native_size: Size = (224, 224)
    own_input: OwnInput | None = None
    #: Whether the model is known to take one size only.
    fixed_size: bool = False
    #: What the sides of its input must be a multiple of, where that is known.
    multiple: int | None = None
    #: Holds the model ready for images of a size, during one pass.
    expecting: Callable[[Size], AbstractContextManager[Any]] = nullcontext
    #: Mean and standard deviation for pixels in 0…1; None if nothing hints at them.
    normalisation: tuple[Sequence[float], Sequence[float]] | None = None
    #: False where `normalisation` is only likely.
    states_normalisation: bool = False
    bgr: bool = False
    class_names: list[str] | None = None
    #: Layer names may leave this out.
    prefix: str = ""
    #: The modules after the backbone, each with a final dot.
    heads: tuple[str, ...] = ()
    #: The modules to choose the default layers from, where the model's structure would mislead.
    blocks: Sequence[nn.Module] = ()
    #: How to read the model's outputs, given a survey of one pass. None for a model without a task.
    reader: Callable[[Survey], Reader | None] = infer_reader

    def names_for(self, count: int | None) -> list[str] | None:
        """The class names, if they fit a model with `count` classes."""
        names = self.class_names
        if names and len(names) == 1 and count == 2:  # a single output says whether it is that class
            return [f"not {names[0]}", names[0]]
        return names if names and count in (None, len(names)) else None


def no_reader(_: Survey) -> None:
    return None


def comes_from(module: nn.Module, package: str) -> bool:
    """Whether the module's class or a base of it is from `package`, which need not be imported for this."""
    return any(f"{base.__module__}.".startswith(f"{package}.") for base in type(module).__mro__)


def free_size(multiple: int) -> Size:
    height, width = (max(1, round(side / multiple)) * multiple for side in FREE_SIZE)
    return height, width
