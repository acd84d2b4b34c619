"""The results of `discover`, read from their folder."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from conceptlens.api.notebook import Page
from conceptlens.api.public import public
from conceptlens.concepts.vectors import ConceptVectors
from conceptlens.errors import ConceptLensError, unknown
from conceptlens.store import discovery as store

_PER_CONCEPT = ("shap", "standard_error", "present")


class Discovery:
    """Concepts are numbered by their row in `vectors`, from the most important one."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        record, self.vectors = store.read(self.path)
        if not isinstance(record, store.Record):
            raise ConceptLensError(f"{path} holds a dictionary. `open_discovery` opens it.")
        self.record = record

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


class DiscoveredDictionary:
    """Concepts are numbered by their row in `vectors`, from the one that holds most of the activations."""

    def __init__(self, path: Path, record: store.DictionaryRecord, vectors: np.ndarray) -> None:
        self.path, self.record, self.vectors = path, record, vectors
        self.report = Page(path / store.REPORT)
        self._words = record.descriptions or [{"common": None, "top": []}] * len(vectors)

    def __repr__(self) -> str:
        layer, explained = self.record.layer.name, self.record.explained
        return f"{len(self.vectors)} concepts in {layer} make up {explained:.0%} of its activations"

    @property
    def concept_vectors(self) -> ConceptVectors:
        """`vectors` with their layer, names and model, for `describe`, `segment` and attribution."""
        record = self.record
        names = [each["common"] or f"concept {number}" for number, each in enumerate(self._words)]
        biases, directions = np.array(record.biases, np.float32), np.array(record.directions, np.float32)
        return ConceptVectors(
            record.layer.name, self.vectors, biases, names, record.model, directions=directions
        )

    def concepts(self, of: str | None = None) -> pd.DataFrame:
        """Each concept's words and `share` of the activations, or its attribution to the class `of`."""
        words = {
            name: pd.Series([each[name] for each in self._words], dtype=object) for name in ("common", "top")
        }
        table = pd.DataFrame({"concept": np.arange(len(self.vectors)), **words, "share": self.record.shares})
        if of is None:
            return table
        if not (lines := [line for line in self.record.attribution if line["target"] == of]):
            raise unknown("class", of, self.classes()["name"])
        return pd.DataFrame(lines).drop(columns=["target", "images"]).merge(table, on="concept")

    def classes(self) -> pd.DataFrame:
        """The classes that the model predicts, the commonest first, each with its strongest concept."""
        table = pd.DataFrame(self.record.attribution, columns=["target", "images", "concept", "attribution"])
        return table.drop_duplicates("target", ignore_index=True).rename(columns={"target": "name"})

    def summary(self) -> dict[str, Any]:
        """Everything, in JSON's types."""
        record = self.record
        return {
            "method": store.DICTIONARY,
            "layer": record.layer.name,
            **{
                name: getattr(record, name)
                for name in ("images", "signed", "explained", "attribution", "notes")
            },
            "concepts": [
                {"concept": number, "share": record.shares[number], **each}
                for number, each in enumerate(self._words)
            ],
            "vectors": str(self.path / store.VECTORS),
            "report": str(self.report),
        }


@public
def open_discovery(path: Path | str) -> Discovery | DiscoveredDictionary:
    """The results of an earlier `discover`. No model is loaded."""
    record, vectors = store.read(Path(path))
    if isinstance(record, store.DictionaryRecord):
        return DiscoveredDictionary(Path(path), record, vectors)
    return Discovery(path)
