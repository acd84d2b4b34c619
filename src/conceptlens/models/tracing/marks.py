"""What a traced pass notes on tensors. The notes are attributes, so they are freed with their tensor."""

from typing import Any

from torch import Tensor

from conceptlens.models.tracing.positions import Trace

_TRACE, _READS = "_conceptlens_trace", "_conceptlens_reads"


def trace_of(value: Any) -> Trace | None:
    """None for what does not depend on the image."""
    return getattr(value, _TRACE, None)


def mark(tensor: Tensor, trace: Trace) -> None:
    setattr(tensor, _TRACE, trace)


class ReadCounter:
    """Counts the operators that read one tensor. It also identifies that tensor after it is freed."""

    count = 0


def reads_of(tensor: Tensor) -> ReadCounter:
    return vars(tensor).setdefault(_READS, ReadCounter())
