"""The LoCE paper's figures, for publication. Each takes a study's folder and results."""

from collections.abc import Callable, Mapping

from matplotlib.figure import Figure

from conceptlens.errors import ConceptLensError, unknown
from conceptlens.findings.results import Results
from conceptlens.report.figures.charts import heat_map, precision_curves
from conceptlens.report.figures.galleries import outliers, projections, retrieval
from conceptlens.report.figures.structure import dendrogram, loce_map
from conceptlens.wording import joined

FIGURES: dict[str, Callable[..., Figure]] = {
    figure.__name__: figure
    for figure in (projections, loce_map, dendrogram, heat_map, retrieval, outliers, precision_curves)
}


def draw(name: str, results: Results, options: Mapping[str, object]) -> Figure:
    """`options` that are None are left at the figure's defaults."""
    if name not in FIGURES:
        raise unknown("figure", name, FIGURES)
    given = {option: value for option, value in options.items() if value is not None}
    known = FIGURES[name].__kwdefaults__ or {}
    if strange := given.keys() - known.keys():
        raise ConceptLensError(f"The figure {name} takes {joined(list(known))}, and not {min(strange)}.")
    return FIGURES[name](results.folder, results, **given)
