"""Results on standard output: a table for people, or one JSON document for programs."""

from __future__ import annotations

import json
import math
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from conceptlens.progress import note, printable
from conceptlens.wording import counted

if TYPE_CHECKING:
    from pandas import DataFrame

    from conceptlens.store.folder import StudyFolder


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


def with_ids(table: DataFrame, folder: StudyFolder) -> DataFrame:
    """A row number holds only until the next fit, so JSON names samples by id: `other_row` is `other_id`."""
    for name in list(table.columns):
        if name == "row" or name.endswith("_row"):
            table = table.drop(columns=name).assign(**{f"{name[:-3]}id": folder.ids(table[name])})
        elif name == "rows":
            table = table.drop(columns=name).assign(ids=[folder.ids(rows) for rows in table[name]])
    return table


def show_samples(table: DataFrame, folder: StudyFolder, as_json: bool, title: str, nothing: str) -> None:
    """`nothing` is said if the table is empty."""
    if table.empty:
        note(nothing)
    if as_json:
        print_json(with_ids(table, folder))
    elif not table.empty:
        print_table(table.drop(columns=["id", "row", "rows", "other_row", "layer"], errors="ignore"), title)


def show(table: DataFrame, as_json: bool, title: str | None = None) -> None:
    if as_json:
        print_json(table)
    else:
        print_table(table, title)


def extent(samples: int, concepts: int, images: int) -> str:
    return f"{counted(samples, 'sample')} of {counted(concepts, 'concept')} in {counted(images, 'image')}"
