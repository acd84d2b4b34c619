"""The results of `discover`, read from their folder."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from conceptlens.api.notebook import Page
from conceptlens.api.public import public
from conceptlens.concepts.vectors import ConceptVectors
from conceptlens.errors import unknown
from conceptlens.store import discovery as store

_PER_CONCEPT = ("shap", "standard_error", "present")


class Discovery:
    """Concepts are numbered by their row in `vectors`, from the most important one."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.record, self.vectors = store.read(self.path)

    def __repr__(self) -> str:
        scores = self.record.scores
        low, high = scores.interval
        return (
            f"{len(self.vectors)} concepts in {self.record.layer.name}: "
            f"completeness {scores.completeness:.2f} (95%: {low:.2f} to {high:.2f}), "
            f"random directions {scores.random_completeness:.2f}"
        )

    @property
    def completeness(self) -> float:
        return self.record.scores.completeness

    @property
    def concept_vectors(self) -> ConceptVectors:
        """`vectors` with their layer, names and model, for `describe` and `segment`."""
        names = [
            each.common or f"concept {each.concept}"
            for each in self.concepts().sort_values("concept").itertuples()
        ]
        return ConceptVectors(
            self.record.layer.name, self.vectors, np.zeros(len(names)), names, self.record.model
        )

    @property
    def report(self) -> Page:
        return Page(self.path / store.REPORT)

    def concepts(self, of: str | int | None = None) -> pd.DataFrame:
        """Each concept's words and ConceptSHAP value: overall, or for the class with the name or logit `of`.

        A class's values add up to its completeness. A concept that is not `present` counts by its absence.
        """
        source = self.record if of is None else self._class(of)
        words = self.record.descriptions or [{"common": None, "top": []}] * len(self.vectors)
        columns = {
            "concept": np.arange(len(words)),
            **{name: pd.Series([each[name] for each in words], dtype=object) for name in ("common", "top")},
            **{name: getattr(source, name) for name in _PER_CONCEPT if hasattr(source, name)},
        }
        return pd.DataFrame(columns).sort_values("shap", ascending=False, kind="stable", ignore_index=True)

    def classes(self) -> pd.DataFrame:
        """The classes that have test images, the best explained first."""
        return pd.DataFrame(map(vars, self.record.classes)).drop(columns=list(_PER_CONCEPT))

    def trials(self) -> pd.DataFrame:
        """The settings that were tried, with their results on the validation images."""
        return pd.DataFrame(self.record.trials)

    def summary(self) -> dict[str, Any]:
        """Everything, in JSON's types."""
        record = self.record
        words = record.descriptions or [{}] * len(self.vectors)
        return {
            "layer": record.layer.name,
            **asdict(record.scores),
            "labelled": record.labelled,
            "images": record.images,
            "settings": record.settings,
            "trials": record.trials,
            "concepts": [
                {
                    "concept": row,
                    "shap": record.shap[row],
                    "standard_error": record.standard_error[row],
                    **each,
                }
                for row, each in enumerate(words)
            ],
            "classes": [asdict(each) for each in record.classes],
            "notes": record.notes,
            "vectors": str(self.path / store.VECTORS),
            "report": str(self.report),
        }

    def _class(self, of: str | int) -> store.ClassResult:
        for each in self.record.classes:
            if of in (each.name, each.logit):
                return each
        raise unknown("class", str(of), (each.name for each in self.record.classes))


@public
def open_discovery(path: Path | str) -> Discovery:
    """The results of an earlier `discover`. No model is loaded."""
    return Discovery(path)
