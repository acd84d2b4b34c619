"""The methods of `Study` that judge the model's predictions."""

from typing import Any

import pandas as pd

from conceptlens.api.base import StudyBase
from conceptlens.api.public import public
from conceptlens.failures.predictions import outcomes


class Errors(StudyBase):
    @public
    def errors(
        self, predictions: Any, *, min_score: float | None = None, device: str | None = None
    ) -> pd.DataFrame:
        """A line for each labelled object: whether the predictions miss it, and what they take it for."""
        return outcomes(self.folder, predictions, min_score, self.model, device).objects
