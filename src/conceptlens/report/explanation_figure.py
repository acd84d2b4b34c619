"""A picture of one prediction's concepts: where each acts in the image, and what it looks like elsewhere."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from conceptlens.naming.description import Description

if TYPE_CHECKING:
    from conceptlens.concepts.attribution.prediction import ExplainedPrediction

COLUMNS, CROPS, SIDE = 5, 3, 480
FOR, AGAINST, BOX = "#b45309", "#1d4ed8", "#27e0ff"


def explanation_figure(found: "ExplainedPrediction", descriptions: Mapping[int, Description]) -> Figure:
    """Each panel is bright where its concept acts."""
    height, width = found.image.size
    image = found.image.read((min(height, SIDE), min(width, SIDE)))
    scale = SIDE / max(image.size)
    image = image.resize((max(1, round(scale * image.width)), max(1, round(scale * image.height))))
    pixels, aspect = np.asarray(image) / 255, min(height / width, 1.5)
    count = max(len(found.reasons), 1)
    columns, rows = min(COLUMNS, count), -(-count // COLUMNS)
    panel = 3 * aspect + (1.5 if descriptions else 0.4)
    figure = Figure((max(3 * columns, 6), panel * rows + 0.5), layout="constrained")
    figure.suptitle(f"{found.question} Bright: where each concept of {found.layer} acts.", parse_math=False)
    panels = figure.subfigures(rows, columns, squeeze=False).ravel()
    for reason, own in zip(found.reasons, panels, strict=False):
        cells = own.add_gridspec(2, CROPS, height_ratios=[3 * aspect, 1 if descriptions else 0.01])
        axes = own.add_subplot(cells[0, :])
        acting = (reason.map * reason.attribution).clip(0).astype(np.float32)
        light = Image.fromarray(acting / acting.max()).resize(image.size, Image.Resampling.BILINEAR)
        axes.imshow(
            pixels * (0.2 + 0.8 * np.asarray(light).clip(0, 1) ** 0.5)[..., None],
            extent=(0, width, height, 0),
        )
        if found.box:
            x0, y0, x1, y1 = found.box
            axes.add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, fill=False, color=BOX))
        colour = FOR if reason.attribution > 0 else AGAINST
        axes.set_title(f"{reason.name[:28]}  {reason.attribution:+.2f}", color=colour, parse_math=False)
        crops = descriptions[reason.concept].crops[:CROPS] if descriptions else []
        for place, crop in enumerate(crops):
            own.add_subplot(cells[1, place]).imshow(crop.read(112).resize((112, 112)))
        for each in own.axes:
            each.set_axis_off()
    return figure
