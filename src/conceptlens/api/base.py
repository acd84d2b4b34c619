"""What the parts of `Study` share."""

from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from conceptlens.analysis.space import AnalysisSettings, Spaces
from conceptlens.api.public import public
from conceptlens.errors import ConceptLensError
from conceptlens.options.declare import pick
from conceptlens.options.model import ReopenOptions
from conceptlens.options.report import AnalysisOptions
from conceptlens.store.folder import StudyFolder


def first(table: pd.DataFrame, top: int | None) -> pd.DataFrame:
    if top is not None and top < 0:
        raise ConceptLensError(f"--top must be 0 or more, not {top}.")
    return table.iloc[:top]


class StudyBase:
    @public
    def __init__(self, path: Path | str, *, model: Any = None, **options: Unpack[AnalysisOptions]) -> None:
        self.model, self.options = model, pick(options, AnalysisOptions)
        self._open(path)

    def _open(self, path: Path | str) -> None:
        self.folder = StudyFolder(path)
        self.spaces = Spaces(self.folder, AnalysisSettings(**self.options))  # type: ignore[arg-type]
        self.path, self.layers, self.concepts = self.folder.path, self.folder.layers, self.spaces.concepts

    def _of(self, concept: str | None, table: pd.DataFrame) -> pd.DataFrame:
        """The lines that name the concept."""
        if concept is None:
            return table
        name = self.concepts[self.spaces.label(concept)]
        return table[table.filter(["concept", "other"]).eq(name).any(axis=1)]

    def _with_model(self, options: ReopenOptions) -> ReopenOptions:
        return {"model": self.model, **pick(options, ReopenOptions)}
