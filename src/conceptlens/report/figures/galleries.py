"""Figures of samples: projections (Fig. 2), retrieval (Fig. 4) and outliers (Fig. 14)."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from conceptlens.analysis.results import LayerResults
from conceptlens.data import masks
from conceptlens.errors import ConceptLensError
from conceptlens.findings.results import Results
from conceptlens.report.figures.common import Concepts, concepts_of, layer_of, plain, sheet
from conceptlens.report.framing import framed
from conceptlens.report.palette import colour
from conceptlens.report.pictures import fitted_image
from conceptlens.store.folder import StudyFolder

LINES = 5
SIDE = 320  # pixels of a picture
SAME, OTHER = colour(0), colour(5)


def projections(folder: StudyFolder, results: Results, *, rows: Sequence[int] | None = None) -> Figure:
    """A line per sample: its mask, then each layer's projection. By default, typical samples."""
    rows = _rows(folder, results.best, rows)
    figure, grid = _grid(len(rows), 1 + len(folder.layers), 2.2, 1.9)
    for line, row in zip(grid, rows, strict=True):
        _show(line[0], folder, results, row, whole=True)
        line[0].set_ylabel(plain(folder.samples["concept"].iat[row]))
        photograph = line[0].images[0]
        for axes, layer in zip(line[1:], folder.layers, strict=True):
            _frame(axes).imshow(photograph.get_array(), extent=photograph.get_extent())
            _overlay(axes, folder.projections(layer, [row])[0], photograph.get_extent())
            axes.set_xlabel(f"IoU {folder.fits(layer).iou[row]:.2f}", fontsize=8)
    for axes, title in zip(grid[0], ["Mask", *folder.layers], strict=True):
        axes.set_title(plain(title), fontsize=9)
    return figure


def retrieval(
    folder: StudyFolder,
    results: Results,
    *,
    layer: str | None = None,
    rows: Sequence[int] | None = None,
    top: int = 8,
) -> Figure:
    """A line per query: its nearest neighbours, up to ten. A dashed orange frame marks another concept."""
    chosen = layer_of(results, layer)
    rows, labels = _rows(folder, chosen, rows), folder.samples["concept"]
    neighbours = chosen.neighbours[rows, : _positive(top)]
    figure, grid = _grid(len(rows), 1 + neighbours.shape[1], 1.3, 1.5)
    for line, query, found in zip(grid, rows, neighbours, strict=True):
        for axes, row in zip(line, [query, *found[found >= 0]], strict=False):
            _show(axes, folder, results, row)
            same = labels.iat[row] == labels.iat[query]
            ink = "black" if row == query else SAME if same else OTHER
            axes.spines[:].set(
                visible=True, color=ink, linewidth=2.5, linestyle="-" if same else (0, (2, 1.5))
            )
            axes.set_xlabel(plain(labels.iat[row]), fontsize=8)
    grid[0, 0].set_title("Query", fontsize=9)
    return figure


def outliers(
    folder: StudyFolder,
    results: Results,
    *,
    layer: str | None = None,
    concepts: Concepts = None,
    top: int = 8,
) -> Figure:
    """A line per concept: its most unusual samples, with their scores."""
    chosen = layer_of(results, layer)
    names = concepts_of(chosen, concepts, LINES)
    figure, grid = _grid(len(names), _positive(top), 1.3, 1.5)
    for line, name in zip(grid, names, strict=True):
        found = chosen.outliers[chosen.outliers["concept"] == name]
        _frame(line[0]).set_ylabel(plain(name))
        if found.empty:
            line[0].text(0.5, 0.5, "too few\nsamples", ha="center", va="center", color="grey")
        for axes, row, score in zip(line, found["row"], found["score"], strict=False):
            _show(axes, folder, results, row)
            axes.set_xlabel(f"{score:+.1f}", fontsize=8)
    return figure


def _positive(top: int) -> int:
    if top < 1:
        raise ConceptLensError(f"`top` is {top}. Give 1 or more.")
    return top


def _rows(folder: StudyFolder, layer: LayerResults, rows: Sequence[int] | None) -> list[int]:
    if rows is None:
        typical = layer.outliers.groupby("concept", observed=True)["row"].last()
        return [int(typical[name]) for name in concepts_of(layer, None, LINES) if name in typical] or [0]
    if not len(rows) or not all(0 <= row < len(folder.samples) for row in rows):
        raise ConceptLensError(f"`rows` must list positions of samples, from 0 to {len(folder.samples) - 1}.")
    return list(rows)


def _grid(lines: int, columns: int, width: float, height: float) -> tuple[Figure, np.ndarray]:
    figure = sheet(columns * width + 0.3, lines * height + 0.2)
    grid = figure.subplots(lines, columns, squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for axes in grid.flat:
        axes.set_axis_off()
    return figure, grid


def _frame(axes: Axes) -> Axes:
    axes.set_axis_on()
    axes.spines[:].set_visible(False)
    return axes


def _show(axes: Axes, folder: StudyFolder, results: Results, row: int, whole: bool = False) -> None:
    """The sample's close-up or its whole image, with the mask's outline."""
    sample = framed(folder, results, [row]).iloc[0]
    box = np.array((0, 0, sample.width, sample.height) if whole else sample.window)
    sides = box[2:] - box[:2]
    size = tuple(np.maximum(sides * SIDE // sides.max(), 2).tolist())
    image = fitted_image(folder.image_file(sample), min(1, SIDE / sides.max()))
    mask = Image.fromarray(masks.decode(folder.mask(row)).astype(np.uint8) * 255)
    scaled = tuple((box * image.width / sample.width).tolist())
    _frame(axes).imshow(image.resize(size, Image.Resampling.BICUBIC, scaled))
    _contour(
        axes, np.asarray(mask.resize(size, Image.Resampling.BILINEAR, tuple(box.tolist()))) - 127.5, "#ffe14d"
    )


def _overlay(axes: Axes, grid: np.ndarray, extent: tuple[float, float, float, float]) -> None:
    size = round(extent[1] - extent[0]), round(extent[2] - extent[3])
    values = np.asarray(Image.fromarray(np.nan_to_num(grid)).resize(size, Image.Resampling.BILINEAR))
    axes.imshow(values, cmap="inferno", alpha=0.65)
    _contour(axes, values, "white")


def _contour(axes: Axes, values: np.ndarray, ink: str) -> None:
    if values.min() < 0 < values.max():
        axes.contour(values, [0], colors=ink, linewidths=1)
