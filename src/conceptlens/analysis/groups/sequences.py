"""Finds the numbered series that are videos, and cuts them into stretches.

A numbered name proves nothing, and neither does looking alike: a microscope's images all do. What marks a
video is that a frame is more like the next one than like those a little further on.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.ndimage import binary_propagation, uniform_filter1d

from conceptlens.analysis.groups.candidates import blocks
from conceptlens.analysis.groups.labels import NONE
from conceptlens.analysis.groups.names import Series
from conceptlens.analysis.groups.thumbnails import SIDE, as_thumbnails, texture, unit

_COARSE_SIDE = 10
_LAGS = range(2, 17)  # a step from one frame to the next is ranked among steps of these lengths
_TIE = 2e-4  # distances that differ by less are equal
_STILL = 0.9  # copies whose textures correlate this well without alignment show no movement
# By chance, a step's rank is uniform from 0 to 1. The mean of a window lies 4.5 standard errors above this.
_WINDOW, _VIDEO_RANK = 19, 0.2
# Frames that are seconds apart pass in few windows, but show over a whole series, with the same certainty.
_LONG_SERIES, _SPARSE_VIDEO_RANK = 42, 0.3
_SHORTEST_STRETCH = 8
# A stretch may hold this many frames, or this share of its sequence if that is more.
_LONGEST_STRETCH, _LONGEST_SHARE = 30, 1 / 8
_CHANGED = 0.7  # of the distance between two images taken at random


@dataclass(frozen=True)
class Frames:
    """Three labels for each image, all `NONE` unless it is a frame.

    Stretches that follow each other have consecutive numbers, and no others do.
    """

    sequence: np.ndarray
    position: np.ndarray
    stretch: np.ndarray


@cache
def _pooling() -> np.ndarray:
    return np.eye(_COARSE_SIDE, dtype=np.float32).repeat(SIDE // _COARSE_SIDE, axis=1) * _COARSE_SIDE / SIDE


def layouts(descriptors: np.ndarray) -> np.ndarray:
    """Unit vectors of where each image is light and dark, coarse enough to outlast a camera's movement."""
    vectors = np.empty((len(descriptors), _COARSE_SIDE**2), np.float32)
    for rows in blocks(len(descriptors), 256):
        coarse = (_pooling() @ as_thumbnails(descriptors[rows]) @ _pooling().T).reshape(-1, _COARSE_SIDE**2)
        vectors[rows] = unit(coarse - coarse.mean(axis=1, keepdims=True))
    return vectors


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.square(first - second).sum(axis=-1) / 2


def _still_steps(descriptors: np.ndarray, images: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Whether each step lies in a run of copies that ends as it began, but for brightness and colour."""
    copied = copies[images[:-1]] == copies[images[1:]]
    runs = _runs(copied)
    still = np.empty(len(runs), bool)
    for rows in blocks(len(runs), 64):
        first, last = (
            unit(texture(as_thumbnails(descriptors[ends])).reshape(len(ends), -1))
            for ends in images[runs[rows]].T
        )
        still[rows] = _distances(first, last) <= 1 - _STILL
    copied[copied] = still.repeat(runs[:, 1] - runs[:, 0])
    return copied


def _runs(flags: np.ndarray) -> np.ndarray:
    """The start and end of each run of True, as rows."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def _step_ranks(vectors: np.ndarray, copies: np.ndarray, still: np.ndarray) -> np.ndarray:
    """For each step to the next image, the share of longer steps from its two ends that change less.

    A step between copies is ranked among steps between copies only, or a photograph that was saved ten
    times in a row would pass for a video. NaN stands for a step that gives no evidence.
    """
    step, step_copied = _distances(vectors[:-1], vectors[1:]), copies[:-1] == copies[1:]
    smaller, compared = np.zeros((2, len(step)))
    for lag in _LAGS[: max(0, len(vectors) - _LAGS[0])]:
        longer, copied = _distances(vectors[:-lag], vectors[lag:]), copies[:-lag] == copies[lag:]
        for steps in (slice(0, len(longer)), slice(lag - 1, None)):  # from the same start, to the same end
            counts = copied == step_copied[steps]
            excess = step[steps] - longer
            smaller[steps] += counts * np.where(np.abs(excess) < _TIE, 0.5, excess > 0)
            compared[steps] += counts
    return np.divide(smaller, compared, out=np.full(len(step), np.nan), where=(compared > 0) & ~still)


def _in_video(ranks: np.ndarray, clips_are_videos: bool) -> np.ndarray:
    """Whether each image of a series is a frame, given the ranks of its steps."""
    known = np.flatnonzero(~np.isnan(ranks))
    if len(known) < _WINDOW:
        # The fewer steps, the smaller they must be, unless the short series together have shown to be videos.
        limit = 2 * _VIDEO_RANK if clips_are_videos else _VIDEO_RANK * (len(known) - 7) / (_WINDOW - 7)
        return np.full(len(ranks) + 1, len(known) > 0 and ranks[known].mean() < limit)
    centres = np.arange(len(known)).clip(_WINDOW // 2, len(known) - 1 - _WINDOW // 2)
    video = uniform_filter1d(ranks[known], _WINDOW)[centres] < _VIDEO_RANK
    if video.mean() >= 0.5 or (len(known) >= _LONG_SERIES and ranks[known].mean() < _SPARSE_VIDEO_RANK):
        return np.ones(len(ranks) + 1, bool)
    # A window that reaches past the video's end fails, so the video grows from there while steps are small.
    steps = np.zeros(len(ranks), bool)
    steps[known] = video
    steps = binary_propagation(steps, mask=steps | np.isnan(ranks) | (ranks < _VIDEO_RANK))
    return np.append(steps, False) | np.append(False, steps)


def _cut(vectors: np.ndarray, changed: float) -> np.ndarray:
    """Each frame's stretch. One ends where the view has `changed` since its first frame."""
    longest = max(_LONGEST_STRETCH, int(len(vectors) * _LONGEST_SHARE))
    stretch, start, number = np.empty(len(vectors), np.int64), 0, 0
    while start < len(vectors):
        end, last = start + _SHORTEST_STRETCH, min(start + longest, len(vectors))
        while end < last and _distances(vectors[start], vectors[end]) < changed:
            end += 1
        if len(vectors) - end < _SHORTEST_STRETCH:
            end = len(vectors)
        stretch[start:end] = number
        start, number = end, number + 1
    return stretch


def find_frames(
    descriptors: np.ndarray, vectors: np.ndarray, all_series: list[Series], copies: np.ndarray
) -> Frames:
    """`vectors` are the images' `layouts`, and `copies` has a label for each that its copies share."""
    sequence, position, stretch = np.full((3, len(vectors)), NONE)
    if not all_series:
        return Frames(sequence, position, stretch)
    ordered = [each.images[np.unique(each.positions, return_index=True)[1]] for each in all_series]
    ranks = [
        _step_ranks(vectors[images], copies[images], _still_steps(descriptors, images, copies))
        for images in ordered
    ]
    known = [each[~np.isnan(each)] for each in ranks]
    of_clips = np.concatenate([np.empty(0), *(each for each in known if len(each) < _WINDOW)])
    clips_are_videos = len(of_clips) >= _WINDOW and bool(of_clips.mean() < _VIDEO_RANK)
    first, second = np.random.default_rng(0).integers(len(vectors), size=(2, 2000))
    changed = _CHANGED * float(np.median(_distances(vectors[first], vectors[second])))

    sequences = stretches = 0
    for series, images, steps in zip(all_series, ordered, ranks, strict=True):
        for start, end in _runs(_in_video(steps, clips_are_videos)).tolist():
            if end - start < min(_SHORTEST_STRETCH, len(images)):
                continue
            rows = slice(*np.searchsorted(series.positions, (start, end)))
            frames, places = series.images[rows], series.positions[rows] - start
            cuts = _cut(vectors[images[start:end]], changed)
            sequence[frames], position[frames], stretch[frames] = sequences, places, stretches + cuts[places]
            sequences, stretches = sequences + 1, stretches + int(cuts[-1]) + 2
    return Frames(sequence, position, stretch)
