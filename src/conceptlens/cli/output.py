"""Results on standard output: a table for people, or one JSON document for programs."""

from __future__ import annotations

import json
import math
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from conceptlens.progress import printable

if TYPE_CHECKING:
    from pandas import DataFrame


def _plain(value: Any) -> Any:
    """JSON's own types. What cannot be computed becomes null."""
    if hasattr(value, "columns"):
        return _plain(value.to_dict("records"))
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    if isinstance(value, float):
        return f"{value:.3f}"
    return "–" if value is None else printable(str(value))


def print_json(result: Any) -> None:
    print(json.dumps(_plain(result), indent=2, default=str))


def print_text(text: str) -> None:
    print(printable(text))


def print_table(table: DataFrame, title: str | None = None) -> None:
    shown = Table(title=title and printable(title), title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    for name, column in table.items():
        numeric = column.dtype.kind in "iuf"
        shown.add_column(
            _cell(name).replace("_", " "), justify="right" if numeric else "left", overflow="fold"
        )
    for row in _plain(table):
        shown.add_row(*map(_cell, row.values()))
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000  # a file or a pipe gets whole rows
    console.print(shown)


def show(table: DataFrame, as_json: bool, title: str | None = None) -> None:
    if as_json:
        print_json(table)
    else:
        print_table(table, title)
