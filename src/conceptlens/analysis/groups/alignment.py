"""Lays one thumbnail over another and measures how well their structure agrees."""

import numpy as np

from conceptlens.analysis.groups.candidates import ORIENTATIONS, WINDOWS, LookAlikePairs, blocks, orient
from conceptlens.analysis.groups.thumbnails import SIDE, as_thumbnails, blur, texture

_PIXELS = np.arange(SIDE, dtype=np.float32)
_FROM_CENTRE = _PIXELS - (SIDE - 1) / 2
_STEPS = 3
# The texture of these outermost pixels depends on where the picture was cut off, so they are not compared.
_MARGIN = 2


def _resample(pictures: np.ndarray, scale: np.ndarray, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Reads the pictures at scale · x + shift on each axis. Also returns a mask of the overlap."""
    position = scale[:, :, None] * _FROM_CENTRE + shift[:, :, None] + (SIDE - 1) / 2
    from_centre = np.maximum(np.abs(position - (SIDE - 1) / 2), np.abs(_FROM_CENTRE))
    inside = (from_centre <= SIDE / 2 - _MARGIN).astype(np.float32)
    position = position.clip(0, SIDE - 1.001).ravel()
    below = position.astype(np.int32)
    weights = np.zeros(len(position) * SIDE, np.float32)
    places = np.arange(len(position)) * SIDE + below
    weights[places], weights[places + 1] = below + 1 - position, position - below
    rows, columns = weights.reshape(-1, 2, SIDE, SIDE).swapaxes(0, 1)
    return rows @ pictures @ columns.swapaxes(1, 2), inside[:, 0, :, None] * inside[:, 1, None, :]


def _align(fixed: np.ndarray, moving: np.ndarray, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The scale and shift on each axis that lay `moving` over `fixed`, by Lucas and Kanade's method."""
    scale, shift = windows[:, :, 1] - windows[:, :, 0], (windows.mean(axis=2) - 0.5) * SIDE
    down, across = np.gradient(fixed, axis=(1, 2))
    jacobian = np.stack([down * _FROM_CENTRE[:, None], across * _FROM_CENTRE, down, across], axis=1)
    jacobian[:, :, :_MARGIN] = jacobian[:, :, -_MARGIN:] = 0
    jacobian[..., :_MARGIN] = jacobian[..., -_MARGIN:] = 0
    jacobian = jacobian.reshape(len(fixed), 4, -1)
    inverse = np.linalg.inv(jacobian @ jacobian.swapaxes(1, 2) + np.eye(4, dtype=np.float32))
    for _ in range(_STEPS):
        moved, inside = _resample(moving, scale, shift)
        error = ((fixed - moved) * inside).reshape(len(fixed), -1, 1)
        step = (inverse @ (jacobian @ error))[:, :, 0]
        scale = (scale + step[:, :2]).clip(0.75, 1.33)
        shift = (shift + step[:, 2:]).clip(-0.15 * SIDE, 0.15 * SIDE)
    return scale, shift


def compare(descriptors: np.ndarray, pairs: LookAlikePairs) -> tuple[np.ndarray, np.ndarray]:
    """How much each pair's textures differ once aligned: over the whole overlap, and at the worst spot.

    The first is 1 − their correlation. The second is the largest local mean of the squared difference.
    """
    overall, worst = np.empty((2, len(pairs.image)), np.float32)
    for rows in blocks(len(pairs.image), 48):
        part = pairs[rows]
        image, other = as_thumbnails(descriptors[part.image]), as_thumbnails(descriptors[part.other])
        for orientation in range(1, ORIENTATIONS):
            turned = part.orientation == orientation
            image[turned] = orient(image[turned], orientation)
        first = texture(image)
        scale, shift = _align(first, texture(other), WINDOWS[part.window])
        moved, inside = _resample(other, scale, shift)
        first, second = first * inside, texture(moved) * inside
        first_energy, second_energy = (np.einsum("nij,nij->n", each, each) + 1e-6 for each in (first, second))
        overall[rows] = 1 - np.einsum("nij,nij->n", first, second) / np.sqrt(first_energy * second_energy)
        worst[rows] = blur((first - second) ** 2, 1.5).max(axis=(1, 2))
    return overall, worst
