"""The methods of `Study` that judge the model's predictions."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from conceptlens.api.base import StudyBase
from conceptlens.api.public import public
from conceptlens.failures.evaluation import Evaluation
from conceptlens.failures.study import judge
from conceptlens.options.predictions import ErrorOptions, JudgingOptions


class Errors(StudyBase):
    @public
    def evaluation(self, **options: Unpack[ErrorOptions]) -> Evaluation:
        """The model's score, by concept and by kind of error, with every object's outcome.

        Without `predictions`, they are those that the study keeps. Other ones are not remembered.
        """
        return judge(self.folder, options, self.model, self.spaces.settings.group_by).evaluation

    @public
    def errors(
        self,
        predictions: str | Path | Sequence[Mapping[str, Any]] | None = None,
        **options: Unpack[JudgingOptions],
    ) -> pd.DataFrame:
        """A line for each labelled object: whether the predictions miss it, and what they take it for."""
        return self.evaluation(predictions=predictions, **options).objects.copy()
