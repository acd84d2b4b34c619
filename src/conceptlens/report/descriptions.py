"""Descriptions beside the crops that they came from."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pandas import DataFrame

from conceptlens.naming.description import Description
from conceptlens.report.page import thumbnail, write_page

SIDE = 112


def shown(description: Description, crops: int = 8) -> dict[str, Any]:
    """What the macros of `description.html` take: the words, and the first crops as pictures."""
    return {
        "title": description.title,
        "named": description.common is not None,
        "measured": description.measured,
        "words": list(zip(description.top, description.scores, strict=True)),
        "pictures": [
            {"source": thumbnail(crop.read(SIDE), SIDE), "image": crop.path.name}
            for crop in description.crops[:crops]
        ],
    }


class Descriptions(list[Description]):
    """A description for each vector or channel, in their order."""

    def __init__(self, found: Iterable[Description], kind: str, numbers: list[int], facts: list[str]) -> None:
        super().__init__(found)
        self.kind, self.numbers, self.facts = kind, numbers, facts

    def records(self) -> list[dict[str, Any]]:
        return [{self.kind: number, **each.record()} for number, each in zip(self.numbers, self, strict=True)]

    def table(self) -> DataFrame:
        return DataFrame(self.records())[[self.kind, "common", "top", "scores", "p_value", "measured"]]

    def save(self, path: Path | str) -> Path:
        """Writes one offline HTML page with the words beside their crops."""
        items = {
            f"{self.kind} {number}": shown(each) for number, each in zip(self.numbers, self, strict=True)
        }
        return write_page("descriptions.html", Path(path), descriptions=items, facts=self.facts)
