"""Figures of numbers: heat maps (Figs. 13 and 16) and precision curves (Fig. 9)."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from conceptlens.errors import unknown
from conceptlens.findings.results import Results
from conceptlens.report.figures.common import Concepts, concepts_of, layer_of, plain, sheet
from conceptlens.report.palette import colour, marker
from conceptlens.store.folder import StudyFolder

HEAT = {"overlap": "Share of the row's samples nearer to the column", "separation": "Pairwise separation"}
CURVES = {"precision": "Precision@k", "average_precision": "AP@k"}


def heat_map(
    folder: StudyFolder,
    results: Results,
    *,
    measure: str = "overlap",
    layer: str | None = None,
    concepts: Concepts = None,
) -> Figure:
    """`overlap` or `separation` of each pair of concepts; by default, of the 20 largest."""
    if measure not in HEAT:
        raise unknown("measure", measure, HEAT)
    chosen = layer_of(results, layer)
    names = concepts_of(chosen, concepts, 20)
    places = [results.concepts.index(name) for name in names]
    matrix = chosen.overlap_matrix if measure == "overlap" else chosen.separation_matrix
    values = np.where(np.eye(len(names), dtype=bool), np.nan, matrix[np.ix_(places, places)])

    side = 2.5 + min(0.36 * len(names), 4 + 0.13 * len(names))
    figure = sheet(side + 1, side)
    axes = figure.subplots()
    image = axes.imshow(values, cmap="Blues", vmin=0, vmax=1 if measure == "overlap" else None)
    figure.colorbar(image, label=HEAT[measure], shrink=0.7)
    axes.set_xticks(range(len(names)), map(plain, names), rotation=90, fontsize=8)
    axes.set_yticks(range(len(names)), map(plain, names), fontsize=8)
    axes.set_title(plain(chosen.layer))
    if len(names) <= 20:
        for row, column in np.argwhere(np.isfinite(values)):
            value = values[row, column]
            ink = "white" if value > 0.6 * image.get_clim()[1] else "black"
            axes.text(column, row, f"{value:.2f}", color=ink, fontsize=7, ha="center", va="center")
    return figure


def precision_curves(folder: StudyFolder, results: Results, *, measure: str = "precision") -> Figure:
    """`precision` or `average_precision` against k in each layer, with 95% intervals and chance."""
    if measure not in CURVES:
        raise unknown("measure", measure, CURVES)
    figure = sheet(6, 4)
    axes = figure.subplots()
    lines = []
    for number, layer in enumerate(results.layers.values()):
        curves = layer.curves.astype(float)
        low, high = curves[f"{measure}_low"], curves[f"{measure}_high"]
        axes.fill_between(curves["k"], low, high, color=colour(number), alpha=0.15, linewidth=0)
        lines += axes.plot(curves["k"], curves[measure], color=colour(number), marker=marker(number), ms=4)
    lines += axes.plot(results.best.curves["k"], results.best.curves[f"{measure}_control"], ":", color="grey")
    axes.legend(lines, [*map(plain, results.layers), "chance"], frameon=False)
    axes.set(xlabel="k", ylabel=CURVES[measure], ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    return figure
