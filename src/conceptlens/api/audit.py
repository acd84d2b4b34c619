"""The methods of `Study` that check its labels."""

import pandas as pd

from conceptlens.analysis.tables import identified
from conceptlens.api.base import StudyBase, first
from conceptlens.api.public import public
from conceptlens.audit.tables import suspect_table, with_second_labels
from conceptlens.audit.twice import labelled_twice


class LabelChecks(StudyBase):
    @public
    def suspects(
        self, concept: str | None = None, layer: str | None = None, *, top: int | None = None
    ) -> pd.DataFrame:
        """Samples, most suspect label first. `also_labelled` lists other concepts on the same region."""
        space = self.spaces[layer]
        table = first(self._of(concept, suspect_table(space)), top)
        table = with_second_labels(table, labelled_twice(self.folder))
        return identified(self.folder, table.assign(layer=space.layer))

    @public
    def labelled_twice(self, concept: str | None = None) -> pd.DataFrame:
        """Pairs of annotations that mark one region as two concepts."""
        table = self._of(concept, labelled_twice(self.folder))
        return identified(self.folder, table).drop(columns="annotation_ids")
