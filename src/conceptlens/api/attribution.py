"""How much concepts drive a model's classes, and the concepts behind single predictions."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from conceptlens.api.applying import as_file
from conceptlens.api.base import StudyBase
from conceptlens.api.public import public
from conceptlens.concepts.vectors import ConceptVectors
from conceptlens.options.attribution import (
    AttributeOptions,
    ExplainOptions,
    StudyAttributionOptions,
    StudyConceptOptions,
)

if TYPE_CHECKING:
    from conceptlens.concepts.attribution.prediction import ExplainedPrediction


@public
def attribute(
    model: Any, images: Any, *, vectors: ConceptVectors, **options: Unpack[AttributeOptions]
) -> pd.DataFrame:
    """How much each concept drives each class that the model predicts in the images, with TCAV scores.

    Args:
        model: A classifier, detector or segmenter: an `nn.Module`, or a string as for `fit`.
        images: A folder, or a list of files or arrays.
        vectors: As `cavs`, a discovery's `concept_vectors` or `Study.gloces` give them.
        options: With `target`, that class is judged on all the images, as in the TCAV paper.
    """
    from conceptlens.concepts.attribution.request import attribute_in_model

    return attribute_in_model(model, images, vectors, options)


class Attribution(StudyBase):
    @public
    def attribute(
        self, vectors: ConceptVectors | None = None, **options: Unpack[StudyAttributionOptions]
    ) -> pd.DataFrame:
        """How much each concept drives each class that the model predicts, with TCAV scores.

        Args:
            vectors: Concept vectors of the study's model. By default, a dictionary is learned from the study.
        """
        from conceptlens.concepts.attribution.request import attribute_in_study

        return attribute_in_study(self.spaces, vectors, {**options, **self._with_model(options)})

    @public
    def explain(
        self,
        image: Any,
        vectors: ConceptVectors | None = None,
        *,
        picture: Path | str | None = None,
        overwrite: bool = False,
        **options: Unpack[ExplainOptions],
    ) -> "ExplainedPrediction":
        """The concepts behind one prediction, and where they lie. Its `table()` lists them.

        Args:
            image: One of the study's by its name, or any file, PIL image or array.
            vectors: As in `attribute`.
            picture: A PNG file to draw the explanation into.
        """
        from conceptlens.concepts.attribution.request import explain_in_study
        from conceptlens.report.contact_sheet import save_png
        from conceptlens.report.explanation_figure import explanation_figure

        with as_file(image) as path:
            output = self.folder.output(picture, (".png",), overwrite, [path]) if picture else None
            found, descriptions = explain_in_study(
                self.spaces, path, vectors, {**options, **self._with_model(options)}
            )
            if output:
                save_png(explanation_figure(found, descriptions), output)
        return found

    @public
    def explain_weak_spots(self, **options: Unpack[StudyConceptOptions]) -> pd.DataFrame:
        """The concepts behind each weak spot's errors. The next `report` shows them for each error."""
        from conceptlens.concepts.attribution.weak_spots import explain_weak_spots

        return explain_weak_spots(self.spaces, {**options, **self._with_model(options)})
