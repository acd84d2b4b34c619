"""Pictures that show whether images, masks and grids line up."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from conceptlens.data.image_file import ImageFile
from conceptlens.data.intensity import is_flat
from conceptlens.outputs import Output

if TYPE_CHECKING:
    from conceptlens.loce.fitting.check import CheckedSample

COLUMNS = 4
MASK, CELLS, WARNING = "#ffd400", "#0072b2", "#a63d00"
COLOURS = ("#e69f00", "#56b4e9", "#009e73", "#f0e442", "#0072b2", "#d55e00", "#cc79a7")
WHOLE = (0, 1, 1, 0)


def contact_sheet(trials: Sequence["CheckedSample"], layer: str) -> Figure:
    columns, rows = min(COLUMNS, len(trials)), -(-len(trials) // COLUMNS)
    aspect = min(max(trial.pixels.shape[0] / trial.pixels.shape[1] for trial in trials), 1.5)
    figure = Figure((max(3.6 * columns, 8), (3.6 * aspect + 0.3) * rows + 0.5), layout="constrained")
    figure.suptitle(f"Yellow: the mask. Blue: the cells of {layer} that its fit selects.", parse_math=False)
    for at, trial in enumerate(trials):
        axes = figure.add_subplot(rows, columns, at + 1)
        _picture(axes, trial.pixels)
        if is_flat(trial.pixels):  # a fit then follows the mask by position alone, which would look right
            axes.text(0.5, 0.5, "The image is flat", ha="center", color="white", backgroundcolor=WARNING)
        else:
            _tint(axes, trial.projection > 0, CELLS)
        height, width = trial.projection.shape
        axes.hlines(np.linspace(0, 1, height + 1), 0, 1, "white", linewidth=0.3, alpha=0.6)
        axes.vlines(np.linspace(0, 1, width + 1), 0, 1, "white", linewidth=0.3, alpha=0.6)
        axes.contour(
            _thinned(trial.mask), [0.5], colors=MASK, linewidths=1.4, extent=(0, 1, 0, 1), origin="lower"
        )
        axes.set_title(
            f"{trial.concept[:24]} in {Path(trial.image).name[-28:]}", fontsize=9, parse_math=False
        )
    return figure


def overlay(image: ImageFile, segments: pd.DataFrame) -> Figure:
    """The image with the masks that `segment` found: a concept's sub-concepts, or else the concept."""
    pixels, found = np.asarray(image.read()), segments[segments["present"]]
    whole = found["sub_concept"].isna()
    found = found[~(whole & found["concept"].isin(found["concept"][~whole]))]
    masks = {
        row.concept if pd.isna(row.sub_concept) else f"{row.concept} {row.sub_concept}": row.mask
        for row in found.itertuples()
    }
    figure = Figure((10, 8 * min(pixels.shape[0] / pixels.shape[1], 1.5)), layout="constrained")
    axes = figure.add_subplot()
    _picture(axes, _thinned(pixels))
    patches = [Patch(color=COLOURS[at % len(COLOURS)]) for at in range(len(masks))]
    for at, mask in enumerate(masks.values()):
        _tint(axes, _thinned(mask), COLOURS[at % len(COLOURS)])
    for text in figure.legend(patches, list(masks), loc="outside right upper", frameon=False).get_texts():
        text.set_parse_math(False)
    return figure


def save_png(figure: Figure, output: Output) -> None:
    with output.writing() as temporary:
        figure.savefig(temporary, format="png", dpi=110)


def _thinned(values: np.ndarray) -> np.ndarray:
    step = max(1, max(values.shape[:2]) // 1000)
    return values[step // 2 :: step, step // 2 :: step]


def _picture(axes: Axes, pixels: np.ndarray) -> None:
    axes.imshow(pixels, extent=WHOLE, aspect="auto")
    axes.set_box_aspect(pixels.shape[0] / pixels.shape[1])
    axes.set_axis_off()


def _tint(axes: Axes, where: np.ndarray, colour: str) -> None:
    shown = np.ma.masked_equal(where, False)
    axes.imshow(
        shown, ListedColormap([colour]), extent=WHOLE, aspect="auto", alpha=0.5, interpolation="nearest"
    )
