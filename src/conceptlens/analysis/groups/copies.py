"""Decides which images are copies of each other, and gathers them in sets."""

import numpy as np

from conceptlens.analysis.groups.alignment import compare
from conceptlens.analysis.groups.candidates import LookAlikePairs, blocks, find_candidates, search_keys
from conceptlens.analysis.groups.labels import NONE, numbered
from conceptlens.analysis.groups.thumbnails import as_thumbnails, detail, plain_share

# Simple pictures agree by chance, so the less detail they have, the less they may differ. Below the first
# level, which one shape on a plain background does not reach, only equal files are copies.
_DETAIL_LEVELS = (2.7, 4.0, 5.5)
_ALLOWED_BY_DETAIL = (0.03, 0.07, 0.15)
# The same for detail × the share that is not plain background, since a handwritten stroke has some detail.
_FIGURE_LEVELS = (1.0, 3.0)
_ALLOWED_BY_FIGURE = (0.015, 0.15)

# An image is in a crowd if this many others have keys this similar: a fixed camera, or handwritten digits.
_CROWD_SIZE, _CROWD_SIMILARITY = 3, 0.85
_ALLOWED_IN_CROWD = 0.05
# Copying spreads its differences over the picture. Another object before the same background is one spot.
_WORST_SPOT_FLOOR, _WORST_SPOT_RATIO = 0.02, 20

_CANDIDATES_COMPARED = 2
_MOST_ROUNDS = 12


def find_copies(descriptors: np.ndarray) -> np.ndarray:
    """A label for each image, which its copies share. Images that are too simple to judge get `NONE`.

    In each round, images join a centre that they match, and only centres go on to the next round. So a
    picture that changes slowly, as in a video, does not chain into one set.
    """
    equal = numbered(row.tobytes() for row in descriptors)
    distinct = np.unique(equal, return_index=True)[1]
    allowed = np.zeros(len(descriptors), np.float32)
    for rows in blocks(len(distinct), 64):
        allowed[distinct[rows]] = _allowed_difference(as_thumbnails(descriptors[distinct[rows]]))
    judged = distinct[allowed[distinct] > 0]
    pictures = descriptors[judged]
    keys = search_keys(pictures)

    centre = asking = centres = np.arange(len(judged))
    for _ in range(_MOST_ROUNDS):
        if not len(asking):
            break
        ranked = find_candidates(keys, asking, centres, _CROWD_SIZE)
        image, other = _matching_pairs(pictures, allowed[judged], ranked)
        centre = _join_centres(image, other, len(judged))[centre]
        centres = np.unique(centre)
        # Only where sets have just grown can another search give another answer.
        matched = np.union1d(image, other)
        near_matched = ranked[0].image[np.isin(ranked[0].other, matched)]
        asking = np.intersect1d(centres, np.union1d(matched, near_matched))

    labels = np.full(len(distinct), NONE)
    labels[equal[judged]] = centre
    return labels[equal]


def _allowed_difference(pictures: np.ndarray) -> np.ndarray:
    """How much a copy may differ from each picture: 0 if the picture is too simple to judge."""
    details = detail(pictures)
    return np.minimum(
        np.interp(details, _DETAIL_LEVELS, _ALLOWED_BY_DETAIL, left=0),
        np.interp(details * (1 - plain_share(pictures)), _FIGURE_LEVELS, _ALLOWED_BY_FIGURE),
    )


def _matching_pairs(
    descriptors: np.ndarray, allowed: np.ndarray, ranked: list[LookAlikePairs]
) -> tuple[np.ndarray, np.ndarray]:
    """Each image that is a copy of one of its candidates, and the first such candidate."""
    in_crowd = np.zeros(len(descriptors), bool)
    in_crowd[ranked[-1].image] = ranked[-1].similarity >= _CROWD_SIMILARITY
    original = np.full(len(descriptors), NONE)
    for candidates in ranked[:_CANDIDATES_COMPARED]:
        pairs = candidates[original[candidates.image] == NONE]
        overall, worst = compare(descriptors, pairs)
        close = overall <= np.minimum(allowed[pairs.image], allowed[pairs.other])
        very_close = (overall <= _ALLOWED_IN_CROWD) & (
            worst <= _WORST_SPOT_FLOOR + _WORST_SPOT_RATIO * overall
        )
        matches = pairs[close & (very_close | ~(in_crowd[pairs.image] | in_crowd[pairs.other]))]
        original[matches.image] = matches.other
    images = np.flatnonzero(original != NONE)
    return images, original[images]


def _join_centres(image: np.ndarray, other: np.ndarray, count: int) -> np.ndarray:
    """Each image's centre: itself, or one that it matches. The most copied images become centres first."""
    copied = np.bincount(other, minlength=count)
    order = np.lexsort((other, -copied[other]))
    centre, is_centre = list(range(count)), [False] * count
    for copy, original in zip(image[order].tolist(), other[order].tolist(), strict=True):
        if is_centre[copy]:
            copy, original = original, copy
        if centre[copy] == copy and not is_centre[copy] and centre[original] == original:
            centre[copy], is_centre[original] = original, True
    return np.array(centre, np.int64)
