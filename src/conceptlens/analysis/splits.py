"""A study's sub-concepts: each concept's automatic cut, less what is no news."""

import numpy as np

from conceptlens.analysis import scores
from conceptlens.analysis.nuisance import explained_parts
from conceptlens.analysis.results import SubConcept
from conceptlens.analysis.space import Concepts, Space
from conceptlens.stats.indexing import centroids, in_turn, members
from conceptlens.stats.significance import ENOUGH

LEAST_GAP = 0.5  # between two sub-concepts, as a share of the way from their concept to the next one
ONE_VIDEO = 0.8  # of a cluster's members


def sub_concept_list(space: Space, concepts: Concepts = None) -> list[SubConcept]:
    """By concept, then by number. A layer that does not tell the concepts apart has none."""
    labels = space.spaces.chosen(concepts)
    if not scores.has_structure(space):
        return []
    return [part for label in labels if len(space.members[label]) for part in _of_concept(space, label)]


def sub_concept_numbers(space: Space) -> np.ndarray:
    """Each LoCE's sub-concept within its concept, from 0, whether the split is news or not."""
    numbers = np.zeros(len(space.spaces.labels), int)
    for part in sub_concept_list(space):
        numbers[part.members] = part.number - 1
    return numbers[space.rows]


def _of_concept(space: Space, label: int) -> list[SubConcept]:
    split, own = space.split(label), space.members[label]
    if split.count == 1:
        return []
    parts, cause = explained_parts(
        space.points[own],
        split.labels,
        _causes(space, own),
        space.groups[own],
        LEAST_GAP * _to_next_concept(space, label),
    )
    if cause is None and _follows_videos(space, own, parts):
        cause = "sequence"
    found = []
    for number, part in enumerate(members(parts), 1):
        points = space.points[own[part]]
        typical_first = own[part][np.argsort(np.linalg.norm(points - points.mean(0), axis=1))]
        found.append(
            SubConcept(
                concept=space.spaces.concepts[label],
                number=number,
                members=space.rows[typical_first[in_turn(space.groups[typical_first])]],
                stability=float(split.stability[np.unique(split.labels[part])].min()),
                p_value=split.p_value,
                cause=cause,
            )
        )
    return found


def _to_next_concept(space: Space, label: int) -> float:
    """The distance from a concept's centroid to the nearest other one's, or 0 if there is none."""
    means = centroids(space.points, space.labels, len(space.members))
    others = (space.group_counts >= ENOUGH) & (np.arange(len(means)) != label)
    return float(np.linalg.norm(means[others] - means[label], axis=1).min()) if others.any() else 0.0


def _causes(space: Space, positions: np.ndarray) -> dict[str, list[np.ndarray]]:
    folder, rows, groups = space.folder, space.rows[positions], space.spaces.image_groups
    samples, images = folder.samples.iloc[rows], space.spaces.image_numbers[rows]
    sides = samples[["width", "height"]].to_numpy(float)
    boxes = np.stack(samples["box"]) / np.tile(sides, 2)
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2

    # A strided network sees an object differently when it moves by part of a cell.
    shape, (height, width) = folder.shape(space.layer), folder.manifest.model.size
    cells = folder.images[["input_width", "input_height"]].to_numpy()[images] * [
        shape.width / width,
        shape.height / height,
    ]
    angles = 2 * np.pi * centres * cells
    across, down = (np.column_stack([np.cos(each), np.sin(each)]) for each in angles.T)

    causes = {
        "image shape": [np.log(sides[:, :1] / sides[:, 1:])],
        "size": [np.log(samples[["area"]].to_numpy())],
        "position": [centres],
        "grid": [across, down, np.hstack([across, down])],
    }
    if (groups.stretch[images] >= 0).mean() > 0.5:
        causes = {"sequence": [groups.stretch[images, None].astype(float)], **causes}
    return causes


def _follows_videos(space: Space, positions: np.ndarray, parts: np.ndarray) -> bool:
    """Whether a cluster lies in one video, while the rest of its concept mostly does not."""
    videos = space.spaces.image_groups.sequence[space.spaces.image_numbers[space.rows[positions]]]
    for part in range(parts.max() + 1):
        inside, outside = videos[parts == part], videos[parts != part]
        usual = np.bincount(inside + 1).argmax() - 1
        if usual >= 0 and np.mean(inside == usual) >= ONE_VIDEO and np.mean(outside == usual) < 0.5:
            return True
    return False
