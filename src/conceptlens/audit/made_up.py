"""Faults made from an image's own labels. They teach the check what a fault looks like in these data."""

import numpy as np

from conceptlens.audit import boxes as geometry
from conceptlens.audit.scenes import Objects

RIGHT, MISPLACED, ON_NOTHING, SWAPPED = range(4)


def altered(
    labels: Objects, everywhere: Objects, rng: np.random.Generator
) -> tuple[Objects, np.ndarray, np.ndarray]:
    """Each label as it is and with each fault. `everywhere` holds labels of all images.

    Returns the objects, what is wrong with each, and the label that each replaces or −1.
    """
    count, places = len(labels), np.arange(len(labels))
    strangers = everywhere[rng.integers(len(everywhere), size=count)]
    pool = Objects.joined(labels, strangers)
    strays = pool[places + count * rng.integers(2, size=count)]
    parts = [
        (labels.boxes, labels.concepts, RIGHT, places),
        (_moved(labels.boxes, rng), labels.concepts, MISPLACED, places),
        (_moved(labels.boxes, rng), labels.concepts, MISPLACED, places),
        (_resized(labels.boxes, rng), labels.concepts, MISPLACED, places),
        (_elsewhere(strays.boxes, labels.boxes, rng), strays.concepts, ON_NOTHING, np.full(count, -1)),
        (labels.boxes, strangers.concepts, SWAPPED, places),
    ]
    boxes, concepts, replaces = (np.concatenate([part[at] for part in parts]) for at in (0, 1, 3))
    faults = np.repeat([part[2] for part in parts], count)
    overlaps = geometry.iou(boxes, labels.boxes)
    own = overlaps[np.arange(len(boxes)), replaces]
    is_fault = np.select(
        [faults == MISPLACED, faults == ON_NOTHING, faults == SWAPPED],
        [own < 0.65, overlaps.max(1) < 0.3, concepts != labels.concepts[replaces]],
        True,
    )
    return Objects.certain(boxes, concepts)[is_fault], faults[is_fault], replaces[is_fault]


def _moved(boxes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    angles, lengths = rng.uniform(0, 2 * np.pi, len(boxes)), rng.uniform(0.2, 0.6, len(boxes))
    moves = np.column_stack([np.cos(angles), np.sin(angles)]) * lengths[:, None]
    return geometry.stepped(boxes, np.hstack([moves, np.zeros_like(moves)]))


def _resized(boxes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Too loose or too tight, in one direction or both."""
    growth = rng.uniform(0.3, 0.8, (len(boxes), 2)) * rng.choice([-1, 1], (len(boxes), 1))
    growth *= np.array([[1, 1], [1, 0], [0, 1]])[rng.integers(3, size=len(boxes))]
    return geometry.stepped(
        boxes, np.hstack([rng.uniform(-0.5, 0.5, growth.shape) * np.expm1(growth), growth])
    )


def _elsewhere(boxes: np.ndarray, labelled: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Boxes of the same sizes, each at that of a few random places which overlaps the labels least."""
    sides = geometry.sides(boxes)
    tries = geometry.around(sides / 2 + rng.random((4, len(boxes), 2)) * (1 - sides), sides)
    overlaps = geometry.iou(tries.reshape(-1, 4), labelled).max(1).reshape(len(tries), -1)
    return tries[np.maximum(overlaps, 0.1).argmin(0), np.arange(len(boxes))]
