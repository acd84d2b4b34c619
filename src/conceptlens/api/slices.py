"""The methods of `Study` that find where the model's errors gather."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from conceptlens.api.base import StudyBase, first
from conceptlens.api.public import public
from conceptlens.failures.slices.query import SliceQuery
from conceptlens.failures.slices.results import WeakSpots, as_csv
from conceptlens.failures.study import judge
from conceptlens.failures.weak_spots import find_weak_spots
from conceptlens.options.model import ReopenOptions
from conceptlens.options.predictions import ErrorOptions, JudgingOptions
from conceptlens.progress import note


class Slices(StudyBase):
    @public
    def weak_spots(
        self,
        predictions: str | Path | Sequence[Mapping[str, Any]] | None = None,
        **options: Unpack[JudgingOptions],
    ) -> pd.DataFrame:
        """A line for each slice that fails more than its concepts and sizes predict, the worst first.

        Without `predictions`, they are those that the study keeps.
        """
        return self._weak_spots({"predictions": predictions, **options}).table()

    @public
    def slice_members(
        self,
        slice: str | int,
        *,
        out: Path | str | None = None,
        overwrite: bool = False,
        **options: Unpack[ErrorOptions],
    ) -> pd.DataFrame:
        """The objects of a weak spot, the most typical first.

        Args:
            slice: Its id, or its place among the weak spots, from 1.
            out: A `.csv` file for this list, or a `.json` file for the slice as a query.
        """
        output = self.folder.output(out, (".csv", ".json"), overwrite) if out else None
        spot = self._weak_spots(options).chosen(slice)
        table = spot.member_table(self.folder)
        if output:
            with output.writing() as file:
                is_query = output.suffix == ".json"
                file.write_bytes(spot.query(self.folder).json().encode() if is_query else as_csv(table))
        return table

    @public
    def similar_images(
        self,
        images: Any,
        slice: Path | str | int,
        *,
        top: int | None = None,
        **options: Unpack[ReopenOptions],
    ) -> pd.DataFrame:
        """Ranks images, which need no labels, by how much they hold of a weak spot.

        Args:
            images: A folder, or a list of files.
            slice: A query's `.json` file, or the id or place of one of the study's weak spots.
        """
        from conceptlens.concepts.slice_images import rank_images

        first(pd.DataFrame(), top)  # a mistake should not wait for the model
        if str(slice).lower().endswith(".json"):
            query = SliceQuery.read(Path(str(slice)).expanduser())
        else:
            query = self._weak_spots({}).chosen(str(slice)).query(self.folder)
        return first(rank_images(self.folder, query, images, self._with_model(options)), top)

    def _weak_spots(self, options: ErrorOptions) -> WeakSpots:
        judged = judge(self.folder, options, self.model, self.spaces.settings.group_by)
        found = find_weak_spots(self.folder, judged, self.spaces.seed)
        for line in found.notes:
            note(line)
        return found
