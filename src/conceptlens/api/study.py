"""An open study: its analyses, its report, and the methods that load its model again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from conceptlens.analysis import similar
from conceptlens.analysis.analyse import analyse
from conceptlens.analysis.results import Results
from conceptlens.analysis.space import Options
from conceptlens.api.inspection import Inspection
from conceptlens.api.notebook import Page
from conceptlens.errors import ConceptLensError, unknown
from conceptlens.failures.weak_spots import add_weak_spots, weak_spot_table
from conceptlens.findings.rules import findings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from conceptlens.api.compare import Comparison
    from conceptlens.failures.predictions import Outcomes
    from conceptlens.naming.vocabulary import Vocabulary


class Study(Inspection):
    """One model's LoCEs on one data set. Tables are DataFrames.

    Args:
        model: For the methods that run the model, where the study cannot load it: an `nn.Module` or a string.
        options: `distance` ("cosine" or "euclidean"), the `k` of precision@k, `exclude_same_image`, `seed`.
    """

    def __init__(self, path: Path | str, *, model: Any = None, **options: Any) -> None:
        if strange := options.keys() - Options.__annotations__.keys():
            raise unknown("option", min(strange), Options.__annotations__)
        self.model, self.options = model, Options(**options)
        super().__init__(path, self.options)

    def __repr__(self) -> str:
        sizes = f"{len(self.folder.samples):,} samples, {len(self.concepts)} concepts"
        return f"<Study {self.path}: {self.folder.manifest.model.name}, {sizes}, layers {self.layers}>"

    def using(self, **options: Any) -> Study:
        """The same study under other options, such as `distance="euclidean"`."""
        return Study(self.path, **{"model": self.model, **asdict(self.options), **options})

    @cached_property
    def results(self) -> Results:
        """All that a report shows. After `report`, it has that report's names and weak spots."""
        return analyse(self.spaces)

    def findings(self) -> pd.DataFrame:
        """Plain statements, most important first, with the rows that show them."""
        columns = ["kind", "text", "detail", "layer", "concepts", "rows"]
        return pd.DataFrame(map(vars, self.results.findings), columns=columns)

    def report(
        self,
        *,
        names: bool = True,
        predictions: Path | str | None = None,
        min_score: float | None = None,
        out: Path | str | None = None,
        device: str | None = None,
        encoder: str | None = None,
        vocabulary: Vocabulary = None,
        crops: int | None = None,
    ) -> Page:
        """Writes `report.html` into the study, or to `out`, and returns its path, which a notebook displays.

        Args:
            names: Whether to name sub-concepts and confusions.
            predictions: A COCO results file, or "model" for the detector's own output, to find weak spots.
            min_score: Predictions below it do not count. By default the score with the best F1.
            encoder, vocabulary, crops: For the names: a text-image model, its words, and the most crops.
        """
        from conceptlens.report.study import write_report

        if min_score is not None and predictions is None:
            raise ConceptLensError("--min-score is for predictions. Add --predictions FILE.")
        outcomes = None if predictions is None else self._outcomes(predictions, min_score, device)
        results = analyse(self.spaces)
        if names:
            from conceptlens.naming.names import add_names

            add_names(
                self.folder, results, encoder=encoder, vocabulary=vocabulary, device=device, crops=crops
            )
        else:
            results.names_missing = "This report was written without names."
        if outcomes is not None:
            add_weak_spots(results, outcomes)
        results.findings = findings(results)
        self.results = results
        return Page(write_report(self.folder, results, out or self.path / "report.html"))

    def weak_spots(
        self, predictions: Path | str, *, min_score: float | None = None, device: str | None = None
    ) -> pd.DataFrame:
        """Miss and confusion rates of each sub-concept and of outliers, worst first. See `report`."""
        add_weak_spots(self.results, self._outcomes(predictions, min_score, device))
        self.results.findings = findings(self.results)
        return weak_spot_table(self.results.weak_spots or [])

    def errors(
        self, predictions: Path | str, *, min_score: float | None = None, device: str | None = None
    ) -> pd.DataFrame:
        """A line for each labelled object: whether the predictions miss it, and what they take it for."""
        return self._outcomes(predictions, min_score, device).objects

    def export(self, path: Path | str, layer: str | None = None, **options: Any) -> Path:
        """Writes the LoCEs to .parquet or .csv, or the suspect annotations to a COCO .json."""
        from conceptlens.analysis.export import export

        return export(self.spaces, path, layer, **options)

    def compare(self, other: Study | Path | str, **options: Any) -> Comparison:
        """What changed from this study to another of the same samples."""
        from conceptlens.api.compare import compare

        return compare(self, other, **options)

    def figure(self, name: str, **options: Any) -> Figure:
        """One of the LoCE paper's figures, for publication."""
        from conceptlens.report.figures import draw

        return draw(name, self.folder, self.results, **options)

    def similar(
        self,
        image: Path | str,
        concept: str | None = None,
        layer: str | None = None,
        *,
        top: int = 10,
        annotation: int | str | None = None,
        mask: similar.Mask | None = None,
        box: Sequence[float] | None = None,
        **model_options: Any,
    ) -> pd.DataFrame:
        """The samples nearest to one of the study's, or to any image's `mask` or `box` (x0, y0, x1, y1)."""
        if top < 1:
            raise ConceptLensError(f"`top` must be 1 or more, not {top}.")
        if mask is None and box is None:
            row = similar.sample_row(self.folder, image, concept, annotation)
            return similar.similar_to_sample(self.spaces[layer], row, top)
        options = self._with_model(model_options)
        return similar.similar_to_region(self.spaces[layer], image, concept, mask, box, top, **options)

    def search(self, text: str, **options: Any) -> pd.DataFrame:
        """The samples that fit a text best. `options`: `top`, `concepts`, `encoder`, `device`."""
        from conceptlens.naming.search import search

        return search(self.folder, text, **options)

    def segment(
        self,
        image: Path | str,
        layer: str | None = None,
        *,
        picture: Path | str | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Each concept's and sub-concept's mask in a new image, drawn into the PNG file `picture` if given.

        `options`: `concepts`, `model`, `device`.
        """
        from conceptlens.concepts.segment import segment
        from conceptlens.report.contact_sheet import check_png, overlay, save_png

        if picture is not None:
            check_png(Path(picture))
        space = self.spaces[layer]
        numbers = np.zeros(len(space), int)
        for label, rows in enumerate(space.members):
            numbers[rows] = space.split(label).labels
        table = segment(
            self.folder, image, space.layer, space.spread(numbers, 0), **self._with_model(options)
        )
        if picture is not None:
            save_png(overlay(image, table), Path(picture))
        return table

    def baselines(self, layer: str | None = None, **options: Any) -> pd.DataFrame:
        """GloCEs and SGloCEs against Net2Vec and NetDissect, on held-out images."""
        from conceptlens.concepts.baselines import baselines

        return baselines(self.folder, self.spaces[layer].layer, **self._with_model(options))

    def robustness(self, **options: Any) -> pd.DataFrame:
        """How much the LoCEs change under Gaussian and salt-and-pepper noise."""
        from conceptlens.loce.robustness import robustness

        return robustness(self.folder, **self._with_model(options))

    def context(self, layer: str | None = None) -> pd.DataFrame:
        """In a context-free study: how much the model leans on each concept's surroundings."""
        from conceptlens.analysis.context import context_scores

        return context_scores(self.folder, self.spaces[layer].layer)

    def relocate(self, images: Path | str) -> Path:
        """Points the study at its images' new place, and returns that."""
        from conceptlens.loce.fitting.index_rows import relocate

        root = relocate(self.folder, images)
        super().__init__(self.path, self.options)
        return root

    def _outcomes(self, predictions: Path | str, min_score: float | None, device: str | None) -> Outcomes:
        from conceptlens.failures.predictions import outcomes

        return outcomes(self.folder, predictions, min_score, self.model, device)

    def _with_model(self, options: dict[str, Any]) -> dict[str, Any]:
        return options if options.get("model") is not None else {**options, "model": self.model}


def open_study(path: Path | str, **options: Any) -> Study:
    """Opens a study that `fit` has made. It takes the arguments of `Study`."""
    return Study(path, **options)
