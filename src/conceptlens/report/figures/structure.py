"""Figures of how the LoCEs lie: the UMAP map with its mixtures, and the dendrogram (Figs. 3 and 12)."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse
from pandas import DataFrame

from conceptlens.analysis.hierarchy import Tree
from conceptlens.errors import ConceptLensError
from conceptlens.findings.results import Results
from conceptlens.report.figures.common import Concepts, concepts_of, layer_of, plain, sheet
from conceptlens.report.palette import GREY, colour, marker
from conceptlens.store.folder import StudyFolder

DEFAULT_CONCEPTS = 10  # one for each colour; the rest are grey


def loce_map(
    folder: StudyFolder, results: Results, *, layer: str | None = None, concepts: Concepts = None
) -> Figure:
    """The map three times: plain, with each concept's mixture, and with the joint one, as 1σ ellipses."""
    chosen = layer_of(results, layer)
    names = concepts_of(chosen, concepts, DEFAULT_CONCEPTS)
    labels = folder.samples["concept"].to_numpy(object)
    size = np.clip(12_000 / len(labels), 1, 18)
    figure = sheet(13, 5)
    panels = figure.subplots(1, 3, sharex=True, sharey=True)
    for axes, title in zip(
        panels, (plain(chosen.layer), "Mixture per concept", "Joint mixture"), strict=True
    ):
        axes.set(title=title, xticks=[], yticks=[])
        style = {"s": size, "linewidths": 0, "rasterized": len(labels) > 10_000}
        axes.scatter(*chosen.coordinates[~np.isin(labels, names)].T, color=GREY, **style)
        for number, name in enumerate(names):
            axes.scatter(
                *chosen.coordinates[labels == name].T, c=colour(number), marker=marker(number), **style
            )
    owners = chosen.ellipses["concept"]
    for number, name in enumerate(names):
        _ellipses(panels[1], chosen.ellipses[owners == name], colour(number))
    _ellipses(panels[2], chosen.ellipses[owners.isna()], "black")
    _legend(figure, names, others=len(names) < len(results.concepts))
    return figure


def dendrogram(
    folder: StudyFolder, results: Results, *, layer: str | None = None, concepts: Concepts = None
) -> Figure:
    """Ward's tree with Algorithm 1's clusters in alternating shades, over each leaf's concept."""
    chosen = layer_of(results, layer)
    if chosen.dendrogram is None:
        raise ConceptLensError(f"{chosen.layer} has fewer than two fitted samples. Choose another layer.")
    tree, clusters = Tree(chosen.dendrogram.linkage), chosen.dendrogram.selected
    names = concepts_of(chosen, concepts, DEFAULT_CONCEPTS)
    colours = {name: colour(number) for number, name in enumerate(names)}
    labels = folder.samples["concept"].to_numpy(object)[chosen.dendrogram.rows[tree.order]]
    leaves = [colours.get(label, GREY) for label in labels]

    figure = sheet(13, 5)
    top, band = figure.subplots(2, sharex=True, height_ratios=(12, 1))
    top.add_collection(_branches(tree, leaves))
    for node in clusters[::2]:
        top.axvspan(tree.starts[node], tree.starts[node] + tree.sizes[node], color="#eef1f5", lw=0, zorder=0)
    top.set(xlim=(0, tree.n), ylim=(0, 1.03 * tree.heights.max() or 1), xticks=[], ylabel="Ward distance")
    top.set_title(
        f"{plain(chosen.layer)}: {len(clusters)} clusters, purity {chosen.purity.value:.2f} "
        f"(shuffled labels: {chosen.purity.control:.2f})"
    )
    top.spines[["top", "right", "bottom"]].set_visible(False)
    band.broken_barh([(place, 1) for place in range(tree.n)], (0, 1), facecolors=leaves, antialiased=False)
    band.set_axis_off()
    _legend(figure, names, others=len(names) < len(results.concepts), shape="s")
    return figure


def _branches(tree: Tree, leaves: list[str]) -> LineCollection:
    """A branch has a concept's colour as long as all of its leaves do."""
    x = (tree.starts[: tree.n] + 0.5).tolist()
    colours = [leaves[place] for place in tree.starts[: tree.n]]
    lines, inks = [], []
    for node, (left, right) in enumerate(tree.children, tree.n):
        x.append((x[left] + x[right]) / 2)
        colours.append(colours[left] if colours[left] == colours[right] else "#7b8798")
        for child in (left, right):
            height = tree.heights[node]
            lines.append([(x[child], tree.heights[child]), (x[child], height), (x[node], height)])
            inks.append(colours[child])
    return LineCollection(lines, colors=inks, linewidths=0.7)


def _ellipses(axes: Axes, components: DataFrame, ink: str) -> None:
    for each in components.itertuples():
        shape = (each.x, each.y), 2 * each.major, 2 * each.minor
        axes.add_patch(Ellipse(*shape, angle=each.angle, edgecolor=ink, facecolor=(ink, 0.12)))


def _legend(figure: Figure, names: list[str], others: bool, shape: str | None = None) -> None:
    looks = [(colour(number), shape or marker(number)) for number in range(len(names))]
    texts = [plain(name) for name in names]
    if others:
        looks.append((GREY, shape or "o"))
        texts.append("others")
    handles = [Line2D([], [], color=ink, marker=mark, linestyle="") for ink, mark in looks]
    figure.legend(handles, texts, loc="outside lower center", ncols=min(len(texts), 11), frameon=False)
