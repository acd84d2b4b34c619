"""Descriptions beside the crops that they came from."""

from pathlib import Path
from typing import Any

from pandas import DataFrame

from conceptlens.concepts.describe import Described
from conceptlens.naming.description import Description
from conceptlens.outputs import PAGE, Output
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

    def __init__(self, found: Described) -> None:
        super().__init__(found.descriptions)
        self.kind, self.numbers, self.facts, self.names = found.kind, found.numbers, found.facts, found.names

    def records(self) -> list[dict[str, Any]]:
        return [{self.kind: number, **each.record()} for number, each in zip(self.numbers, self, strict=True)]

    def table(self) -> DataFrame:
        table = DataFrame(self.records())[[self.kind, "common", "top", "scores", "p_value", "measured"]]
        return table if self.names is None else table.assign(name=self.names)

    def save(self, path: Path | str, *, overwrite: bool = False) -> Path:
        """Writes one offline HTML page with the words beside their crops."""
        items = {
            f"{self.kind} {number}": shown(each) for number, each in zip(self.numbers, self, strict=True)
        }
        return write_page(
            "descriptions.html",
            Output(Path(path).expanduser(), PAGE, overwrite),
            descriptions=items,
            facts=self.facts,
        )
