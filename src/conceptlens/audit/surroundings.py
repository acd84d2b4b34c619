"""Maps of what lies in and around a box, on which a box that misses its object shows."""

import numpy as np

from conceptlens.analysis.distances import unit
from conceptlens.audit import boxes as geometry
from conceptlens.audit.scenes import Claims

BINS, CONTEXT = 8, 2.0  # a map has 8 × 8 bins, over twice the box's width and height


def surroundings(claims: Claims, concept_vectors: np.ndarray) -> np.ndarray:
    """n × 3 × BINS × BINS: how much the cells resemble the box's content, in both layers, and its concept.

    `concept_vectors` has each concept's mean deep cell, at unit length.
    """
    boxes, cells = claims.objects.boxes, claims.cells.directions
    middles = geometry.around(geometry.centres(boxes), 0.7 * geometry.sides(boxes))
    maps = []
    for grid in cells.grids:
        flat = grid.reshape(-1, grid.shape[2])
        content = unit(geometry.coverage(middles, grid.shape).reshape(len(boxes), len(flat)) @ flat)
        maps.append((content @ flat.T).reshape(-1, *grid.shape[:2]))
    maps.append(np.moveaxis(cells.deep @ concept_vectors[claims.objects.concepts].T, 2, 0))
    sampled = np.stack([_sampled(each, boxes) for each in maps], 1)
    return 3 * (sampled - sampled[:, :, 2:-2, 2:-2].mean((2, 3), keepdims=True) * 0.7)


def _sampled(maps: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Each box's own map, averaged in its bins. Beyond the image a map is 0."""
    edges = np.linspace(-CONTEXT / 2, CONTEXT / 2, BINS + 1)
    weights = []
    for axis, cells in ((1, maps.shape[1]), (0, maps.shape[2])):
        side = geometry.sides(boxes)[:, axis, None]
        cuts = geometry.centres(boxes)[:, axis, None] + side * edges
        middles = (cuts[:, :-1] + cuts[:, 1:]) / 2
        # A bin narrower than a cell reads a whole cell's width, which interpolates between cells.
        reach = np.maximum(side * CONTEXT / BINS, 1 / cells) / 2
        shares = geometry.cell_shares(middles - reach, middles + reach, cells)
        weights.append(
            shares / (shares.sum(2, keepdims=True) + 1e-6) * ((middles > 0) & (middles < 1))[..., None]
        )
    return weights[0] @ maps @ weights[1].mT
