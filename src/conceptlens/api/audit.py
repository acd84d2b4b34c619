"""The methods of `Study` that check its labels."""

from typing import TYPE_CHECKING, Unpack

import pandas as pd

from conceptlens.analysis.tables import identified
from conceptlens.api.base import StudyBase, first
from conceptlens.api.public import public
from conceptlens.audit.twice import labelled_twice
from conceptlens.options.declare import pick
from conceptlens.options.report import ResultOptions
from conceptlens.options.suspects import SuspectOptions

if TYPE_CHECKING:
    from conceptlens.audit.result import Suspects


class LabelChecks(StudyBase):
    @public
    def label_check(self, layer: str | None = None, **options: Unpack[SuspectOptions]) -> "Suspects":
        """All suspects as an immutable value, with notes on what could not be checked.

        Args:
            layer: For class folders, the layer whose LoCEs are judged. By default the best.
        """
        from conceptlens.audit.check import check_study

        chosen: ResultOptions = {"names": True, **pick(options, ResultOptions)}
        return check_study(self.spaces, chosen, self.model, layer)

    @public
    def suspects(
        self,
        concept: str | None = None,
        layer: str | None = None,
        *,
        kind: str | None = None,
        top: int | None = None,
        **options: Unpack[SuspectOptions],
    ) -> pd.DataFrame:
        """Labels that are probably wrong or absent, most likely first.

        The table's `attrs["notes"]` says what could not be checked.

        Args:
            kind: One of class, missing, box, spurious, twice and copy.
        """
        from conceptlens.audit.check import suspect_rows
        from conceptlens.audit.result import as_table, check_kind

        check_kind(kind)
        first(self._of(concept, as_table([])), top)  # refuses a mistake before the long work
        found = self.label_check(layer, **options)
        chosen = found.select(kind)
        also = [[each.suggested] if each.kind == "twice" else [] for each in chosen]
        table = as_table(chosen).assign(also_labelled=also, row=suspect_rows(self.folder, chosen))
        table = first(self._of(concept, table), top).reset_index(drop=True)
        table.attrs["notes"] = found.notes
        return table

    @public
    def labelled_twice(self, concept: str | None = None) -> pd.DataFrame:
        """Pairs of annotations that mark one region as two concepts."""
        table = self._of(concept, labelled_twice(self.folder))
        return identified(self.folder, table).drop(columns="annotation_ids")
