"""An image's descriptor, which is a small grey thumbnail, and the filters that all comparisons share."""

from functools import cache

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter1d

SIDE = 40
DESCRIPTOR_SIZE = SIDE * SIDE
# Of a large image only every n-th row and column is read, but at least this many.
_SAMPLED_SIDE = 8 * SIDE
# Contrast below this many grey levels may come from compression, and is not amplified.
_NOISE = 1.5


def descriptor(pixels: np.ndarray) -> np.ndarray:
    """`DESCRIPTOR_SIZE` bytes for a whole image, given as uint8 H × W × 3 at any size, without padding."""
    row_step, column_step = (max(1, side // _SAMPLED_SIDE) for side in pixels.shape[:2])
    sampled = pixels[row_step // 2 :: row_step]
    if column_step > 1:
        sampled = sampled.take(np.arange(column_step // 2, pixels.shape[1], column_step), axis=1)
    grey = Image.fromarray(sampled).convert("L")
    return np.asarray(grey.resize((SIDE, SIDE), Image.Resampling.BICUBIC, reducing_gap=4)).ravel()


def as_thumbnails(descriptors: np.ndarray) -> np.ndarray:
    """Descriptors as float32 pictures, n × SIDE × SIDE."""
    return descriptors.reshape(-1, SIDE, SIDE).astype(np.float32)


@cache
def _gaussian_matrix(sigma: float) -> np.ndarray:
    return gaussian_filter1d(np.eye(SIDE, dtype=np.float32), sigma, axis=0)


def blur(pictures: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur of each picture. At this size, two matrix products are quicker than a convolution."""
    matrix = _gaussian_matrix(sigma)
    return matrix @ (pictures.reshape(-1, SIDE) @ matrix.T).reshape(pictures.shape)


def texture(pictures: np.ndarray) -> np.ndarray:
    """Each picture's fine structure, divided by its local contrast.

    Brightness, contrast and colour hardly change it, and faint structure counts as much as a strong edge.
    Its local mean square is near 1 where the picture has structure, and near 0 where it is flat.
    """
    fine = blur(pictures, 0.7) - blur(pictures, 2.0)
    return fine / np.sqrt(blur(fine * fine, 2.0) + _NOISE**2)


def detail(pictures: np.ndarray) -> np.ndarray:
    """The effective rank of each picture's texture: 0 if flat, below 3 for one shape, near 7 for a photo."""
    structure = texture(pictures)
    gram = structure @ structure.swapaxes(1, 2).copy()
    return np.einsum("nii->n", gram) ** 2 / (np.einsum("nij,nij->n", gram, gram) + SIDE**2)


def plain_share(pictures: np.ndarray) -> np.ndarray:
    """The share of each picture that has its median grey level, as a plain background does."""
    pixels = np.sort(pictures.reshape(len(pictures), -1))
    return (np.abs(pixels - pixels[:, DESCRIPTOR_SIZE // 2, None]) <= 2).mean(axis=1)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scales the last axis to length 1. A flat picture's vector, which is rounding error, stays near 0."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1.0)
