"""Polygons and run lengths from label files → masks, with the checks that pycocotools lacks."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from conceptlens.data import masks
from conceptlens.data.dataset import Box, Rle, Unusable
from conceptlens.data.images import Size, check_size
from conceptlens.data.text import number, shown

MAX_OUTLINE = 2_000_000  # pixels; drawing takes up to 80 bytes for each
_MAX_COORDINATE = 1e12


def points(values: Any) -> np.ndarray:
    """n × (x, y), from pairs or from a flat list."""
    try:
        result = np.asarray(values, dtype=float).reshape(-1, 2)
    except (TypeError, ValueError, OverflowError):
        raise Unusable("coordinates are not pairs of numbers", shown(values)) from None
    if not (np.abs(result) < _MAX_COORDINATE).all():
        raise Unusable("coordinates are not finite", shown(result.ravel().tolist()))
    return result


def corners(box: Box) -> np.ndarray:
    x0, y0, x1, y1 = box
    return points([x0, y0, x1, y0, x1, y1, x0, y1])


def ellipse(x: float, y: float, radius_x: float, radius_y: float) -> np.ndarray:
    """A polygon that is within a pixel of the ellipse, up to radii of some thousand pixels."""
    angles = np.linspace(0, 2 * np.pi, 128, endpoint=False)
    centre, radii = points([x, y, radius_x, radius_y])
    return centre + radii * np.stack([np.cos(angles), np.sin(angles)], axis=1)


def rotated(polygon: np.ndarray, degrees: float, about: np.ndarray | None = None) -> np.ndarray:
    """Turned clockwise as the image is seen, about a point or else about the polygon's middle."""
    about = polygon.mean(axis=0) if about is None else about
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return about + (polygon - about) @ np.array([[cos, sin], [-sin, cos]])


def _clip(polygon: np.ndarray, axis: int, bound: float, sign: int) -> np.ndarray:
    """The part of a polygon where sign · (coordinate − bound) ≤ 0 (Sutherland–Hodgman)."""
    beyond = sign * (polygon[:, axis] - bound)
    following, next_beyond = np.roll(polygon, -1, axis=0), np.roll(beyond, -1)
    crosses = (beyond > 0) != (next_beyond > 0)
    share = np.divide(beyond, beyond - next_beyond, out=np.zeros_like(beyond), where=crosses)
    crossing = polygon + share[:, None] * (following - polygon)
    return np.stack([polygon, crossing], axis=1)[np.stack([beyond <= 0, crosses], axis=1)]


def near(polygon: np.ndarray, size: Size) -> np.ndarray:
    """Cuts off what lies far outside the image, which would be drawn pixel by pixel."""
    reach = max(size)
    if polygon.min() < -reach or polygon.max() > 2 * reach:
        for axis in (0, 1):
            polygon = _clip(_clip(polygon, axis, -1, -1), axis, size[1 - axis] + 1, 1)
    return polygon


def check_outline(polygons: Iterable[np.ndarray]) -> None:
    edges = (np.diff(polygon, axis=0, append=polygon[:1]) for polygon in polygons)
    if sum(np.abs(each).max(axis=1).sum() for each in edges) > MAX_OUTLINE:
        raise Unusable(f"outline beyond the limit of {MAX_OUTLINE:,} pixels")


def from_polygons(polygons: Iterable[np.ndarray], size: Size) -> Rle:
    """The union of polygons of three or more `points`, clipped to the image, as COCO draws them."""
    parts = [part for polygon in polygons if len(part := near(polygon, size)) >= 3]
    if not parts:
        return masks.from_box((0, 0, 0, 0), size)
    check_outline(parts)
    return masks.union(masks.coco.frPyObjects([part.ravel() for part in parts], *size))


def rle_size(rle: dict[str, Any]) -> Size:
    size = rle.get("size")
    if not isinstance(size, list | tuple) or len(size) != 2:
        raise Unusable("run-length mask without a size")
    return round(number(size[0])), round(number(size[1]))


def from_rle(rle: dict[str, Any], size: Size) -> Rle:
    """A mask in either of COCO's run-length forms. Equal masks come out as equal strings."""
    check_size(rle_size(rle), "mask")
    masks.check_fit(rle_size(rle), size)
    counts, total = rle.get("counts"), size[0] * size[1]
    try:
        lengths = masks.run_lengths(counts) if isinstance(counts, str | bytes) else np.array(counts, float)
    except (TypeError, ValueError, OverflowError):
        raise Unusable("damaged run-length mask") from None
    if lengths.ndim != 1 or not ((lengths >= 0) & (lengths <= total)).all() or (lengths % 1).any():
        raise Unusable("damaged run-length mask")
    if lengths.sum() != total:
        raise Unusable("damaged run-length mask", f"it covers {lengths.sum():.0f} of {total} pixels")
    return masks.from_edges(lengths.astype(np.int64).cumsum(), size)
