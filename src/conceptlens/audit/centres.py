"""A linear detector on a layer's cells. It proposes objects where no trained detector is at hand.

From a cell and eight cells around it, ridge regression predicts a Gaussian at the centre of each concept's
boxes and, near a centre, the way to that centre and the box's size. Both fits need only the sums XᵀX and XᵀY.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.ndimage import maximum_filter

from conceptlens.audit import boxes as geometry
from conceptlens.audit.scenes import FOLDS, Cells, Objects, Scene, strongest

PEAK_PENALTY, BOX_PENALTY = 1000.0, 100.0
NEAR_CENTRE = 0.4  # the height of the Gaussian from which a cell predicts the box
LOWEST_PEAK = 0.03
SAME_OBJECT = 0.4  # IoU


@dataclass(frozen=True)
class CentreDetector:
    spacing: int  # from a cell to those around it
    usual_sides: np.ndarray  # K × 2: the unit in which each concept's boxes are predicted
    peak_weights: np.ndarray  # F × K
    box_weights: np.ndarray  # (F + K) × 4, with an intercept for each concept

    def detect(self, cells: Cells, most: int) -> Objects:
        height, width, _ = cells.fine.shape
        features = _features(cells, self.spacing)
        heat = (features @ self.peak_weights).reshape(height, width, -1)
        rows, columns, concepts = np.nonzero((heat == maximum_filter(heat, (3, 3, 1))) & (heat > LOWEST_PEAK))
        best = np.argsort(-heat[rows, columns, concepts], kind="stable")[: 3 * most]
        rows, columns, concepts = rows[best], columns[best], concepts[best]
        slopes, intercepts = np.split(self.box_weights, [features.shape[1]])
        start = geometry.around(
            (np.column_stack([columns, rows]) + 0.5) / [width, height], self.usual_sides[concepts]
        )
        boxes = geometry.stepped(start, features[rows * width + columns] @ slopes + intercepts[concepts])
        found = Objects(boxes, concepts, heat[rows, columns, concepts])
        return found[geometry.distinct(boxes, found.scores, SAME_OBJECT)[:most]]


def fit_centre_detectors(
    images: Iterable[tuple[Scene, Cells]], usual_sides: np.ndarray, spacing: int
) -> list[CentreDetector]:
    """A detector for each fold, fitted to the other folds."""
    peaks, boxes, count = _Sums(), _Sums(), len(usual_sides)
    for scene, cells in images:
        labels, (height, width, _) = scene.labels, cells.fine.shape
        features = _features(cells, spacing)
        places = (np.indices((height, width))[::-1].reshape(2, -1).T + 0.5) / [width, height]
        widths = np.maximum(geometry.sides(labels.boxes) / 6, [0.6 / width, 0.6 / height])
        bumps = np.exp(-0.5 * (((places[:, None] - geometry.centres(labels.boxes)) / widths) ** 2).sum(-1))
        peaks.add(scene.fold, features, strongest(bumps, labels.concepts, count))
        near = bumps.max(1) > NEAR_CENTRE
        owners = labels[bumps[near].argmax(1)]
        start = geometry.around(places[near], usual_sides[owners.concepts])
        one_hot = owners.concepts[:, None] == np.arange(count)
        # Ten in place of one: the penalty then hardly shrinks the intercepts.
        inputs = np.hstack([features[near], np.float32(10) * one_hot])
        boxes.add(scene.fold, inputs, geometry.steps(start, owners.boxes))
    detectors = []
    for fold in range(FOLDS):
        box_weights = boxes.solve(fold, BOX_PENALTY)
        box_weights[-count:] *= 10
        detectors.append(CentreDetector(spacing, usual_sides, peaks.solve(fold, PEAK_PENALTY), box_weights))
    return detectors


def _features(cells: Cells, spacing: int) -> np.ndarray:
    """A row for each fine cell: nine fine cells, the deep cell at its place, and a constant."""
    height, width, _ = cells.fine.shape
    padded = np.pad(cells.fine, ((spacing, spacing), (spacing, spacing), (0, 0)))
    offsets = (0, spacing, 2 * spacing)
    parts = [padded[y : y + height, x : x + width] for y in offsets for x in offsets]
    parts += [cells.deep_at_fine, np.full((height, width, 1), 10, np.float32)]
    return np.concatenate(parts, -1).reshape(height * width, -1)


class _Sums:
    """XᵀX and XᵀY of each fold."""

    def __init__(self) -> None:
        self.folds: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def add(self, fold: int, inputs: np.ndarray, targets: np.ndarray) -> None:
        sums = inputs.T @ inputs, inputs.T @ targets.astype(np.float32)
        if fold not in self.folds:
            self.folds[fold] = np.zeros(sums[0].shape), np.zeros(sums[1].shape)
        for total, part in zip(self.folds[fold], sums, strict=True):
            total += part

    def solve(self, without: int, penalty: float) -> np.ndarray:
        kept = [sums for fold, sums in self.folds.items() if fold != without]
        gram, moments = (np.sum(parts, 0) for parts in zip(*kept, strict=True))
        return linalg.solve(gram + penalty * np.eye(len(gram)), moments, assume_a="pos").astype(np.float32)
