"""Searches for where a misplaced box belongs, or all boxes of an image together."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logsumexp, softmax

from conceptlens.audit import boxes as geometry
from conceptlens.audit.inspector import FoldModels
from conceptlens.audit.made_up import MISPLACED, ON_NOTHING, RIGHT
from conceptlens.audit.scenes import Cells, Claims, Objects, Scene

FEWEST_LABELS = 3  # that tell a fault of the image from faults of its objects
PROBES = 10  # labels, the largest, by which an image's shift is sought


def wrongness(log_likelihoods: np.ndarray) -> np.ndarray:
    """Above 0 where a box looks more misplaced, or on nothing, than right."""
    return logsumexp(log_likelihoods[:, [MISPLACED, ON_NOTHING]], 1) - np.log(2)


def _lattice(reach: float, points: int) -> np.ndarray:
    line = np.linspace(-reach, reach, points)
    return np.stack(np.meshgrid(line, line), -1).reshape(-1, 2)


def better_box(models: FoldModels, scene: Scene, cells: Cells, label: int) -> np.ndarray:
    """The blend of the moved and resized boxes that look most right, or a prediction that looks better."""
    box, concept, predicted = (
        scene.labels.boxes[label],
        scene.labels.concepts[label],
        scene.predicted or Objects(),
    )
    moves, growths = _lattice(0.45, 7), _lattice(0.5, 3)
    steps = np.vstack([np.hstack([moves, 0 * moves]), np.hstack([0 * growths, growths])])
    near = predicted.boxes[
        (predicted.concepts == concept) & (geometry.iou(predicted.boxes, box[None])[:, 0] > 0.15)
    ]
    tries = np.vstack([geometry.stepped(box, steps[steps.any(1)]), near])
    tries = tries[geometry.sides(tries).min(1) > 1e-4]
    if not len(tries):
        return box
    claims = Claims(
        scene, cells, Objects.certain(tries, np.full(len(tries), concept)), np.full(len(tries), label)
    )
    # A box that has gone over to a neighbour with a label of its own is no answer.
    taken = (geometry.iou(tries, scene.labels.boxes) * claims.alike).max(1) > 0.6
    merit = -wrongness(models.log_likelihoods(claims)) - 20 * taken
    close = geometry.iou(tries, tries[[merit.argmax()]])[:, 0] > 0.6
    return softmax(2 * merit[close]) @ tries[close]


@dataclass(frozen=True)
class ImageFault:
    probability: float
    shift: np.ndarray | None  # that mends the labels, as shares. None if they fit nowhere in this image


def image_fault(
    models: FoldModels, scene: Scene, cells: Cells, log_likelihoods: np.ndarray
) -> ImageFault | None:
    """Whether nearly all labels are wrong together. `log_likelihoods` are theirs."""
    before = (logsumexp(np.delete(log_likelihoods, RIGHT, 1), 1) - np.log(3)).clip(-4, 4)
    if len(before) < FEWEST_LABELS or before.mean() < 0.7 or np.mean(before > 0) < 0.7:
        return None
    probes = scene.labels[np.argsort(-geometry.sides(scene.labels.boxes).prod(1), kind="stable")[:PROBES]]

    def after(shifts: np.ndarray) -> np.ndarray:
        boxes = (probes.boxes + np.tile(shifts, 2)[:, None]).reshape(-1, 4).clip(0, 1)
        moved = Objects.certain(boxes, np.tile(probes.concepts, len(shifts)))
        claims = Claims(replace(scene, labels=Objects()), cells, moved, np.full(len(boxes), -1))
        wrong = np.where(geometry.sides(boxes).min(1) > 1e-3, wrongness(models.log_likelihoods(claims)), 1)
        return wrong.clip(-4, 4).reshape(len(shifts), -1).mean(1)

    shifts = _lattice(0.2, 11)
    shifts = shifts[after(shifts).argmin()] + _lattice(0.025, 5)
    mended = after(shifts)
    # The labels of one image are not independent evidence, so their sum counts by its root.
    probability = float(expit(1.5 * (before.sum() / len(before) ** 0.5 - 4)))
    if mended.min() < -0.7:
        return ImageFault(probability, softmax(-8 * mended) @ shifts)
    on_nothing = log_likelihoods[:, ON_NOTHING] > np.maximum(log_likelihoods[:, MISPLACED], 0)
    # Odd objects of one concept beside a sound label of another are no sign of another image.
    by_concept = [
        before[scene.labels.concepts == concept].mean() for concept in np.unique(scene.labels.concepts)
    ]
    return ImageFault(probability, None) if on_nothing.mean() >= 0.4 and np.mean(by_concept) >= 1 else None
