"""What a traced pass notes on the tensors that depend on the image."""

from typing import Any

from torch import Tensor

from conceptlens.models.places import Origin

ATTRIBUTE = "_conceptlens_origin"


def origin_of(value: Any) -> Origin | None:
    """None for what does not depend on the image."""
    return getattr(value, ATTRIBUTE, None)


def mark(tensor: Tensor, origin: Origin) -> None:
    setattr(tensor, ATTRIBUTE, origin)


class Uses:
    """Counts the operators that read one tensor, and stands for that tensor after it is freed."""

    count = 0


def uses_of(tensor: Tensor) -> Uses:
    return vars(tensor).setdefault("_conceptlens_uses", Uses())
