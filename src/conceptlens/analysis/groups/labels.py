"""Partitions of images, each given as one integer label for each image."""

from collections.abc import Hashable, Iterable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

NONE = -1  # the label of an image that is in no part


def numbered(values: Iterable[Hashable | None]) -> np.ndarray:
    """Labels from 0 in order of first appearance, equal for equal values. None becomes `NONE`."""
    seen: dict[Hashable, int] = {}
    return np.array([NONE if each is None else seen.setdefault(each, len(seen)) for each in values], np.int64)


def join(*partitions: np.ndarray) -> np.ndarray:
    """Labels from 0 that keep together whatever any of the partitions keeps together."""
    count = len(partitions[0])
    images, firsts = [], []
    for labels in partitions:
        _, first, part = np.unique(labels, return_index=True, return_inverse=True)
        images.append(np.flatnonzero(labels != NONE))
        firsts.append(first[part[images[-1]]])
    links = np.concatenate(images), np.concatenate(firsts)
    graph = coo_array((np.ones(len(links[0]), bool), links), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def parts(labels: np.ndarray) -> list[np.ndarray]:
    """The images of each part that has several, in order of label and then of image."""
    images = np.flatnonzero(shared(labels))
    images = images[np.argsort(labels[images], kind="stable")]
    return np.split(images, np.flatnonzero(np.diff(labels[images])) + 1) if len(images) else []


def shared(labels: np.ndarray) -> np.ndarray:
    """Whether each image is in a part with another."""
    _, part, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return (labels != NONE) & (sizes[part] > 1)
