"""Arithmetic on boxes, which are rows of x0, y0, x1, y1 as shares of the image's width and height."""

import numpy as np

TINY = 1e-9


def sides(boxes: np.ndarray) -> np.ndarray:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], TINY)


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def around(centres: np.ndarray, sides: np.ndarray) -> np.ndarray:
    return np.concatenate([centres - sides / 2, centres + sides / 2], -1)


def shared_area(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """n × m."""
    width, height = (
        np.minimum(first[:, None, axis + 2], second[:, axis + 2])
        - np.maximum(first[:, None, axis], second[:, axis])
        for axis in (0, 1)
    )
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """n × m: intersection over union."""
    shared = shared_area(first, second)
    return shared / (sides(first).prod(1)[:, None] + sides(second).prod(1) - shared)


def inside(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """n × m: the share of each first box that lies in each second box."""
    return shared_area(first, second) / sides(first).prod(1)[:, None]


def steps(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """How each box becomes its partner: the centre's move in units of its sides, and their log ratio."""
    move = (centres(end) - centres(start)) / sides(start)
    return np.concatenate([move, np.log(sides(end) / sides(start))], -1)


def stepped(boxes: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Undoes `steps`, and cuts the boxes off at the image's edge."""
    scale = np.exp(steps[..., 2:].clip(-2, 2))
    return around(centres(boxes) + steps[..., :2] * sides(boxes), sides(boxes) * scale).clip(0, 1)


def distinct(boxes: np.ndarray, scores: np.ndarray, overlap: float) -> np.ndarray:
    """Non-maximum suppression: the places of the boxes that no better one overlaps by that IoU."""
    overlapping, dropped, kept = iou(boxes, boxes) > overlap, np.zeros(len(boxes), bool), []
    for place in np.argsort(-scores, kind="stable"):
        if not dropped[place]:
            kept.append(place)
            dropped |= overlapping[place]
    return np.array(kept, int)


def cell_shares(starts: np.ndarray, ends: np.ndarray, cells: int) -> np.ndarray:
    """… × cells: the share of each cell of one axis that lies between a start and its end."""
    edges = np.arange(cells, dtype=np.float32)
    low, high = ((each * cells).astype(np.float32)[..., None] for each in (starts, ends))
    return np.maximum(np.minimum(high, edges + 1) - np.maximum(low, edges), 0)


def coverage(boxes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """n × h × w: the share of each cell that each box covers."""
    rows = cell_shares(boxes[:, 1], boxes[:, 3], shape[0])
    columns = cell_shares(boxes[:, 0], boxes[:, 2], shape[1])
    return rows[:, :, None] * columns[:, None, :]
