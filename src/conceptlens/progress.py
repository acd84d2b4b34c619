"""Progress bars and notes. Both go to standard error, so that standard output holds results only."""

import re
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from conceptlens.options.spelling import for_caller

T = TypeVar("T")

console = Console(stderr=True, markup=False, highlight=False, emoji=False)


def printable(text: str) -> str:
    """Escapes control characters, with which a label could steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def note(message: str) -> None:
    console.print(printable(for_caller(message)), soft_wrap=True)


@contextmanager
def bar(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Shows a bar with the time left, and yields the function that advances it."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    with Progress(
        *columns, console=console, refresh_per_second=4, redirect_stdout=False, disable=total == 0
    ) as progress:
        task = progress.add_task(printable(description), total=total)
        yield lambda steps: progress.advance(task, steps)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    with bar(description, len(items) if total is None and isinstance(items, Sized) else total) as advance:
        for item in items:
            yield item
            advance(1)
