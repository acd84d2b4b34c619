"""The LoCE paper's figures, for publication. Each takes a study's folder and results."""

from collections.abc import Callable
from typing import Any

from matplotlib.figure import Figure

from conceptlens.analysis.results import Results
from conceptlens.errors import unknown
from conceptlens.report.figures.charts import heat_map, precision_curves
from conceptlens.report.figures.galleries import outliers, projections, retrieval
from conceptlens.report.figures.structure import dendrogram, loce_map
from conceptlens.store.folder import StudyFolder

FIGURES: dict[str, Callable[..., Figure]] = {
    figure.__name__: figure
    for figure in (projections, loce_map, dendrogram, heat_map, retrieval, outliers, precision_curves)
}


def draw(name: str, folder: StudyFolder, results: Results, **options: Any) -> Figure:
    if name not in FIGURES:
        raise unknown("figure", name, FIGURES)
    return FIGURES[name](folder, results, **options)
