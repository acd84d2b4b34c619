"""Checks semantic masks region by region.

A region is a connected part of one class's pixels, or a part of one whose cells lie nearer to another class.
The second kind finds an object that was painted over with the class around it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.special import expit

from conceptlens.analysis.distances import unit
from conceptlens.audit.labels import LISTED, StudyLabels
from conceptlens.audit.objects import training_images
from conceptlens.audit.result import Suspect
from conceptlens.audit.scenes import Cells
from conceptlens.audit.vectors import VectorJudge
from conceptlens.data import masks
from conceptlens.data.dataset import Rle
from conceptlens.progress import track
from conceptlens.stats.significance import ENOUGH

PURE = 0.75  # the share of a cell that one class must cover
FEWEST_CELLS, FEWEST_CELLS_OF_PART = 2, 6
#: In log odds. A part is cut out because it looks wrong, so its looks must count for less.
CHOSEN_FOR_LOOKS = 2.0


@dataclass(frozen=True)
class _Region:
    label: int
    box: np.ndarray  # shares
    vector: np.ndarray
    cells: int


def check_regions(labels: StudyLabels, cells_of: Callable[[int], Cells]) -> Iterator[Suspect]:
    examples = []
    for image in training_images(labels, labels.spaces.seed):
        grid = cells_of(image).stacked
        examples += _regions(_owners(labels, image, grid.shape), grid, FEWEST_CELLS)
    places = np.array([each.label for each in examples], int)
    concepts, folds = labels.concepts[places], labels.folds[labels.image_of[places]]
    if len(np.unique(concepts)) < 2 or len(np.unique(folds)) < 3:
        return
    judge = VectorJudge.fit(np.array([each.vector for each in examples]), concepts, folds, labels.families)

    for image in track(range(len(labels.images)), "Checking labels", len(labels.images)):
        grid, fold = cells_of(image).stacked, labels.folds[image]
        owners = _owners(labels, image, grid.shape)
        seen = (ndimage.uniform_filter(grid, (3, 3, 1)) @ judge.appearances[fold].weights).argmax(2)
        wholes = _regions(owners, grid, FEWEST_CELLS)
        parts = _regions(np.where(seen != labels.concepts[owners], owners, -1), grid, FEWEST_CELLS_OF_PART)
        if not (found := wholes + parts):
            continue
        own = labels.concepts[[each.label for each in found]]
        log_odds, suggested = judge(np.array([each.vector for each in found]), own, np.full(len(found), fold))
        log_odds[len(wholes) :] -= CHOSEN_FOR_LOOKS
        named: list[_Region] = []
        for at in np.argsort(-log_odds, kind="stable"):
            region, score = found[at], expit(log_odds[at])
            if score >= LISTED and not any(_overlap(region, other) for other in named):
                named.append(region)
                yield labels.suspect(
                    "class",
                    "repaint",
                    image,
                    [region.label],
                    score,
                    suggested=suggested[at],
                    box=region.box * labels.extents[image],
                    may_be_likely=region.cells >= FEWEST_CELLS_OF_PART
                    and labels.group_counts[own[at]] >= ENOUGH,
                    evidence=("layers",),
                )


def _overlap(one: _Region, other: _Region) -> bool:
    meet = np.maximum(one.box[:2], other.box[:2]) < np.minimum(one.box[2:], other.box[2:])
    return one.label == other.label and bool(meet.all())


def _owners(labels: StudyLabels, image: int, shape: tuple[int, ...]) -> np.ndarray:
    """For each cell, the label that covers it, or −1 where classes meet."""
    width, height = labels.extents[image, :2].astype(int).tolist()
    rows, columns = (
        ((np.arange(4 * cells) + 0.5) * side / (4 * cells)).astype(int)
        for cells, side in ((shape[0], height), (shape[1], width))
    )
    owners = np.full(shape[:2], -1)
    for label in labels.judged_in(image):
        mask = masks.decode(Rle(size=[height, width], counts=labels.regions["mask"].iat[label]))
        owners[mask[rows][:, columns].reshape(shape[0], 4, shape[1], 4).mean((1, 3)) >= PURE] = label
    return owners


def _regions(owners: np.ndarray, grid: np.ndarray, fewest: int) -> list[_Region]:
    found, extent = [], np.tile(owners.shape[::-1], 2)
    for label in np.unique(owners[owners >= 0]):
        parts, _ = ndimage.label(owners == label)
        for number, (rows, columns) in enumerate(ndimage.find_objects(parts), 1):
            cells = grid[rows, columns][parts[rows, columns] == number]
            if len(cells) >= fewest:
                box = np.array([columns.start, rows.start, columns.stop, rows.stop]) / extent
                found.append(_Region(label, box, unit(cells.mean(0)), len(cells)))
    return found
