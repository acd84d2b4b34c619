"""Pieces of the sentences in findings and notes. Names stand in backticks."""

from collections.abc import Sequence

from conceptlens.analysis.results import Estimate


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def joined(parts: Sequence[str]) -> str:
    return " and ".join([", ".join(parts[:-1]), parts[-1]] if len(parts) > 2 else parts)


def listing(names: Sequence[str], most: int = 4) -> str:
    rest = [f"{len(names) - most} more"] if len(names) > most else []
    return joined([f"`{name}`" for name in names[:most]] + rest)


def interval(estimate: Estimate) -> str:
    return f"95% interval {estimate.low:.0%} to {estimate.high:.0%}"
