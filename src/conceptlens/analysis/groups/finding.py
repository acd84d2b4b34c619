"""Puts copies, frames and the user's rule together into groups."""

from collections.abc import Sequence

import numpy as np

from conceptlens.analysis.groups.candidates import blocks
from conceptlens.analysis.groups.copies import find_copies
from conceptlens.analysis.groups.labels import NONE, join, numbered, parts, shared
from conceptlens.analysis.groups.names import groups_by_rule, numbered_series
from conceptlens.analysis.groups.result import Groups
from conceptlens.analysis.groups.sequences import Frames, find_frames, layouts
from conceptlens.analysis.groups.thumbnails import DESCRIPTOR_SIZE


def find_groups(
    descriptors: np.ndarray, names: Sequence[str], digests: Sequence[str], group_by: str | None = None
) -> Groups:
    """Groups images that are not independent. Their order does not affect the result.

    Each image has a row of `descriptors`, a name, which is its path with forward slashes, and a digest of
    its file. `group_by` is "folder", or a regular expression for the part of the name that a group shares.
    """
    if not len(names):
        return Groups.separate(0)
    if np.shape(descriptors) != (len(names), DESCRIPTOR_SIZE) or len(digests) != len(names):
        raise ValueError("Each image needs one descriptor, one name and one digest.")
    listed = list(zip(names, digests, strict=True))
    order = sorted(range(len(listed)), key=listed.__getitem__)
    names, digests = zip(*(listed[image] for image in order), strict=True)
    descriptors = np.asarray(descriptors, np.uint8)[order]

    rule = groups_by_rule(names, group_by)
    same_file = numbered(digests)
    alike = join(find_copies(descriptors), same_file)
    vectors = layouts(descriptors)
    frames = find_frames(descriptors, vectors, numbered_series(names, alike), alike)
    copies = join(_without_neighbouring_frames(alike, frames, vectors), same_file)
    frames = _shared_by_copies(frames, copies)
    # A stretch ends where the user's group does, or one counter that runs through them would chain them all.
    pieces = zip(frames.stretch.tolist(), rule.tolist(), strict=True)
    group = join(copies, numbered(None if piece[0] == NONE else piece for piece in pieces), rule)

    has_copy = shared(copies)
    copy_set = np.full(len(names), NONE)
    copy_set[has_copy] = numbered(copies[has_copy].tolist())
    as_given = np.argsort(order)
    return Groups(
        group=group[as_given],
        copy_set=copy_set[as_given],
        sequence=frames.sequence[as_given],
        position=frames.position[as_given],
        stretch=frames.stretch[as_given],
        rule=rule[as_given],
        group_by=group_by,
    )


def _without_neighbouring_frames(alike: np.ndarray, frames: Frames, vectors: np.ndarray) -> np.ndarray:
    """Splits the sets that hold several frames of one sequence: there the camera moved little.

    Each such frame starts a set of its own, and the set's other images go with the frame most like them.
    """
    copies = alike.copy()
    frame = numbered(zip(frames.sequence.tolist(), frames.position.tolist(), strict=True)) + len(alike)
    for images in parts(alike):
        sequences = frames.sequence[images]
        if (sequences == NONE).all():
            continue
        in_main = sequences == np.bincount(sequences[sequences != NONE]).argmax()
        main, others = images[in_main], images[~in_main]
        copies[main] = frame[main]
        for rows in blocks(len(others), 256):
            nearest = (vectors[others[rows]] @ vectors[main].T).argmax(axis=1)
            copies[others[rows]] = frame[main[nearest]]
    return copies


def _shared_by_copies(frames: Frames, copies: np.ndarray) -> Frames:
    """Gives all copies of a frame one place, or a video that is there twice would chain its stretches."""
    count = len(copies)
    first_frame = np.full(count, count)
    in_sequence = np.flatnonzero(frames.sequence != NONE)
    np.minimum.at(first_frame, copies[in_sequence], in_sequence)
    source = np.where(first_frame[copies] < count, first_frame[copies], np.arange(count))
    return Frames(frames.sequence[source], frames.position[source], frames.stretch[source])
