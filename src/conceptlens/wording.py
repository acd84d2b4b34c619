"""Pieces of the sentences in findings, notes and errors. Names stand in backticks."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"


def joined(parts: Sequence[str], word: str = "and") -> str:
    """`a, b and c`."""
    if len(parts) < 2:
        return "".join(parts)
    return f"{', '.join(parts[:-1])} {word} {parts[-1]}"


def listing(names: Sequence[str], most: int = 4) -> str:
    """The first `most` names, and how many more there are."""
    parts = [f"`{name}`" for name in names[:most]]
    if len(names) > most:
        parts.append(f"{len(names) - most} more")
    return joined(parts)
