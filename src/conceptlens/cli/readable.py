"""Narrows the wide tables of metrics to what fits a terminal."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pandas import DataFrame

MEASURES = {
    "iou": ("fit IoU", "another image's mask"),
    "precision": ("precision@{k}", "chance"),
    "average_precision": ("AP@{k}", "chance"),
    "purity": ("purity of {clusters} clusters", "shuffled labels"),
    "overlap": ("overlap", "shuffled labels"),
}
SHOWN = {  # for each breakdown: the figure that gets its interval and control, and the other columns
    "concept": (
        "precision",
        ["concept", "samples", "failed"],
        ["iou", "overlap", "separation", "confused_with"],
    ),
    "supercategory": ("precision", ["supercategory", "samples", "failed"], ["iou", "overlap", "separation"]),
    "pair": ("overlap", ["concept", "other"], ["separation"]),
    "k": ("precision", ["k"], ["average_precision"]),
}


def _number(value: float) -> str:
    return "–" if math.isnan(value) else f"{value:.2f}"


def _interval(line: dict[str, Any], name: str) -> str:
    return "–" if math.isnan(line[name]) else f"{line[f'{name}_low']:.2f}–{line[f'{name}_high']:.2f}"


def layer_lines(table: DataFrame) -> DataFrame:
    """A block of lines for each layer."""
    from pandas import DataFrame

    lines = []
    for line in table.to_dict("records"):
        worse = f"worse than {line['worse_than']}" if isinstance(line["worse_than"], str) else ""
        about = [
            line["layer"],
            f"rank {line['rank']}",
            f"{line['failed']:,} of {line['samples']:,} failed",
            worse,
            "",
        ]
        for side, (name, (title, control)) in zip(about, MEASURES.items(), strict=True):
            against = f"{_number(line[f'{name}_control'])} {control}"
            lines.append((side, title.format(**line), line[name], _interval(line, name), against))
        lines.append(("", "separation", line["separation"], "", ""))
    return DataFrame(lines, columns=["layer", "metric", "value", "95% interval", "control"])


def breakdown_lines(table: DataFrame, by: str) -> DataFrame:
    name, before, after = SHOWN[by]
    lead = {"95% interval": [_interval(line, name) for line in table.to_dict("records")]}
    lead["chance"] = table[f"{name}_control"]
    return table.assign(**lead).filter([*before, name, *lead, *after, "context"])
