"""Counts of pixels. Maps are flat and run down the columns, as run-length codes do."""

import numpy as np

from conceptlens.data.masks import run_lengths


def positions(counts: bytes) -> np.ndarray:
    """The pixels of a run-length code. This takes time in proportion to its area, not its image's."""
    lengths = run_lengths(counts)
    inside = lengths[1::2]
    skipped_before = lengths[0::2].cumsum()[: len(inside)]
    return np.arange(inside.sum()) + np.repeat(skipped_before, inside)


def resized(ids: np.ndarray, height: int, width: int) -> np.ndarray:
    """Each pixel takes the id under its centre."""
    if ids.shape == (height, width):
        return ids
    rows = ((np.arange(height) + 0.5) * ids.shape[0] / height).astype(int)
    columns = ((np.arange(width) + 0.5) * ids.shape[1] / width).astype(int)
    return ids[rows][:, columns]


def confusion_counts(labelled: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Rows of labelled class, predicted class and count, without the pixels labelled below 0."""
    judged = labelled >= 0
    counts = np.bincount(labelled[judged].astype(np.int64) * classes + predicted[judged])
    cells = np.flatnonzero(counts)
    return np.column_stack([cells // classes, cells % classes, counts[cells]])


def class_ious(labelled: np.ndarray, predicted: np.ndarray, counts: np.ndarray, classes: int) -> np.ndarray:
    """IoU = right / (labelled + predicted − right). NaN for a class without any pixel."""
    right = np.bincount(labelled, counts * (labelled == predicted), classes)
    union = np.bincount(labelled, counts, classes) + np.bincount(predicted, counts, classes) - right
    return np.divide(right, union, out=np.full(classes, np.nan), where=union > 0)
