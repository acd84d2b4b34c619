"""What an adapter knows of a model beyond what tracing finds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor, nn

Size = tuple[int, int]

#: Small objects need about this much.
FREE_SIZE = (480, 640)
IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
UNCHANGED = ((0.0,), (1.0,))


class Detections(NamedTuple):
    """One image's objects."""

    #: n × 4: x0, y0, x1, y1, as shares of the width and height.
    boxes: Tensor
    scores: Tensor
    #: Indices into the network's `class_names`.
    labels: Tensor


@dataclass
class Adapter:
    call: Callable[[Any], Any]
    #: The input sizes to try, in order, where the user names none.
    sizes: Sequence[Size] = (FREE_SIZE, (224, 224))
    #: The size that the model was trained at, if it says.
    native_size: Size = (224, 224)
    #: Mean and standard deviation for pixels in 0…1; None if the model does not say.
    normalisation: tuple[Sequence[float], Sequence[float]] | None = None
    bgr: bool = False
    class_names: list[str] | None = None
    #: Layer names may leave this out.
    prefix: str = ""
    #: Modules, each with a final dot, that are not chosen by default.
    heads: tuple[str, ...] = ()
    #: The modules to choose the defaults from, where the model's structure would mislead.
    blocks: Sequence[nn.Module] = ()
    #: From the model's output and the size of its input.
    detections: Callable[[Any, Size], list[Detections]] | None = None


def comes_from(module: nn.Module, package: str) -> bool:
    """Whether the module's class or a base of it is from `package`, which need not be imported for this."""
    return any(f"{base.__module__}.".startswith(f"{package}.") for base in type(module).__mro__)


def free_size(multiple: int) -> Size:
    height, width = (max(1, round(side / multiple)) * multiple for side in FREE_SIZE)
    return height, width
