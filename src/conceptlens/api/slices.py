"""The methods of `Study` that find where the model's errors gather."""

from typing import Any

import pandas as pd

from conceptlens.analysis.analyse import analyse
from conceptlens.api.base import StudyBase
from conceptlens.api.public import public
from conceptlens.failures.study import judge
from conceptlens.failures.weak_spots import find_weak_spots, weak_spot_table
from conceptlens.options.predictions import ErrorOptions


class Slices(StudyBase):
    @public
    def weak_spots(
        self, predictions: Any, *, min_score: float | None = None, device: str | None = None
    ) -> pd.DataFrame:
        """Miss and confusion rates of each sub-concept and of outliers, worst first."""
        options: ErrorOptions = {"predictions": predictions, "min_score": min_score, "device": device}
        matched = judge(self.folder, options, self.model).evaluation
        return weak_spot_table(find_weak_spots(analyse(self.spaces).best, matched)[0])
