"""Turns a mask into polygons, which every labelling tool can read."""

import numpy as np
from contourpy import FillType, contour_generator

from conceptlens.data import masks
from conceptlens.data.dataset import Rle
from conceptlens.data.writing.base import Polygons


def traced(mask: Rle) -> Polygons:
    """A polygon for each connected part. COCO's rule draws them as exactly this mask."""
    x0, y0, x1, y1 = masks.box(mask)
    patch = np.pad(masks.decode(mask)[y0:y1, x0:x1], 1).astype(float)
    outlines, starts, *_ = contour_generator(z=patch, fill_type=FillType.OuterOffset).filled(0.5, 2)
    polygons = []
    for points, offsets in zip(outlines, starts, strict=True):
        outer, *holes = (
            _corners(ring[:-1]) for ring in np.split(np.asarray(points), np.asarray(offsets)[1:-1])
        )
        for hole in holes:
            outer = _joined(outer, hole)
        polygons.append(outer + np.array([x0 - 0.5, y0 - 0.5]))  # from the padded patch's pixel centres
    return polygons


def _corners(ring: np.ndarray) -> np.ndarray:
    """Without the points that lie on a straight stretch."""
    before, after = ring - np.roll(ring, 1, axis=0), np.roll(ring, -1, axis=0) - ring
    return ring[before[:, 0] * after[:, 1] != before[:, 1] * after[:, 0]]


def _joined(outer: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """COCO's polygons have no holes, so the outline goes in and comes back along a cut of no width."""
    nearest = int(np.abs(outer - hole[0]).sum(axis=1).argmin())
    return np.concatenate([outer[: nearest + 1], hole, hole[:1], outer[nearest:]])
