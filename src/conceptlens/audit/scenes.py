"""What the check knows about one image, as plain arrays. Boxes are shares of the image's sides."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from conceptlens.analysis.distances import unit
from conceptlens.audit import boxes as geometry

#: Groups of images are dealt into this many folds. A fold is judged by fits to the others.
FOLDS = 5


@dataclass(frozen=True)
class Objects:
    """Labels, predictions or proposals."""

    boxes: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))
    concepts: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    scores: np.ndarray = field(default_factory=lambda: np.empty(0))  # 1 for a label

    @classmethod
    def certain(cls, boxes: np.ndarray, concepts: np.ndarray) -> "Objects":
        return cls(boxes, concepts, np.ones(len(boxes)))

    @classmethod
    def joined(cls, *parts: "Objects") -> "Objects":
        columns = zip(*((part.boxes, part.concepts, part.scores) for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, places: np.ndarray | slice) -> "Objects":
        return Objects(self.boxes[places], self.concepts[places], self.scores[places])


@dataclass(frozen=True)
class Scene:
    size: tuple[int, int]  # height and width in pixels
    fold: int
    labels: Objects
    #: Crowds and void, where nothing is missing. Concept −1 stands for every concept.
    ignored: Objects = field(default_factory=Objects)
    #: None if the detector has not seen the image.
    predicted: Objects | None = None


@dataclass(frozen=True)
class Cells:
    """An image's whitened cells in two layers, each as height × width × components."""

    fine: np.ndarray  # from the layer with the most cells: tells where an object ends
    deep: np.ndarray  # from the last layer: tells what it is

    @cached_property
    def directions(self) -> "Cells":
        """The same cells at unit length."""
        return Cells(*(unit(grid.reshape(-1, grid.shape[2])).reshape(grid.shape) for grid in self.grids))

    @property
    def grids(self) -> tuple[np.ndarray, np.ndarray]:
        return self.fine, self.deep

    @property
    def deep_at_fine(self) -> np.ndarray:
        """The deep cell at the place of each fine cell."""
        rows, columns = (
            ((np.arange(self.fine.shape[axis]) + 0.5) * self.deep.shape[axis] / self.fine.shape[axis]).astype(
                int
            )
            for axis in (0, 1)
        )
        return self.deep[rows][:, columns]

    @property
    def stacked(self) -> np.ndarray:
        return np.concatenate([self.fine, self.deep_at_fine], -1)

    def pooled(self, boxes: np.ndarray, in_front: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """A unit vector for each box: the mean of its cells in both layers.

        The middle of a box counts most. The cells of the `labels` that are `in_front` of it (n × m) count
        little, so that a table is not described by the plates on it.
        """
        middles = geometry.around(geometry.centres(boxes), 0.6 * geometry.sides(boxes))
        means = []
        for grid, importance in zip(self.grids, (0.5, 1.0), strict=True):
            cells = grid.shape[0] * grid.shape[1]
            whole, middle, others = (
                geometry.coverage(each, grid.shape).reshape(-1, cells) for each in (boxes, middles, labels)
            )
            weights = (0.3 * whole + middle) / (1 + 4 * (in_front.astype(np.float32) @ others))
            weights *= importance / (weights.sum(1, keepdims=True) + geometry.TINY)
            means.append(weights @ grid.reshape(cells, -1))
        return unit(np.concatenate(means, 1))


@dataclass(frozen=True)
class Claims:
    """Boxes to be judged in a scene, each claiming a concept: its labels, altered labels or proposals."""

    scene: Scene
    cells: Cells
    objects: Objects
    #: For each claim, the scene's label that it stands in for, or −1. That label is no evidence about it.
    replaces: np.ndarray

    @classmethod
    def of_labels(cls, scene: Scene, cells: Cells) -> "Claims":
        return cls(scene, cells, scene.labels, np.arange(len(scene.labels)))

    @cached_property
    def others(self) -> np.ndarray:
        """claims × labels: whether the label is another object's."""
        return self.replaces[:, None] != np.arange(len(self.scene.labels))

    @cached_property
    def alike(self) -> np.ndarray:
        """claims × labels: whether the label is another object's of the claimed concept."""
        return self.others & (self.objects.concepts[:, None] == self.scene.labels.concepts)

    @cached_property
    def vectors(self) -> np.ndarray:
        boxes, labels = self.objects.boxes, self.scene.labels.boxes
        smaller = geometry.sides(labels).prod(1) < geometry.sides(boxes).prod(1)[:, None]
        return self.cells.pooled(boxes, self.others & smaller, labels)

    @cached_property
    def label_vectors(self) -> np.ndarray:
        own = self.objects is self.scene.labels
        return self.vectors if own else Claims.of_labels(self.scene, self.cells).vectors

    @property
    def predicted(self) -> Objects:
        return self.scene.predicted or Objects()

    @cached_property
    def prediction_overlaps(self) -> np.ndarray:
        """claims × predictions: IoU."""
        return geometry.iou(self.objects.boxes, self.predicted.boxes)

    @cached_property
    def unexplained(self) -> np.ndarray:
        """claims × predictions: whether no other label of its concept fits the prediction well and better."""
        labels, predicted = self.scene.labels, self.predicted
        fit = geometry.iou(labels.boxes, predicted.boxes) * (labels.concepts[:, None] == predicted.concepts)
        fit = np.vstack([fit, np.zeros((2, len(predicted)))])
        second, best = np.sort(fit, 0)[-2:]
        by_others = np.where(self.replaces[:, None] == fit.argmax(0), second, best)
        return by_others < np.maximum(self.prediction_overlaps, 0.5)


def log_shapes(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """n × 2: the logarithms of each box's size against the image's, and of its width against its height."""
    width, height = np.log(np.maximum(geometry.sides(boxes), 1e-3)).T
    return np.column_stack([(width + height) / 2, width - height + np.log(size[1] / size[0])])


def strongest(values: np.ndarray, concepts: np.ndarray, count: int) -> np.ndarray:
    """n × m values, for m objects of these concepts → n × count: each concept's largest, or 0."""
    result = np.zeros((len(values), count), np.float32)
    for concept in np.unique(concepts):
        result[:, concept] = values[:, concepts == concept].max(1)
    return result
