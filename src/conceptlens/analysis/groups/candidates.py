"""Finds, for an image, the few others that it may be a copy of, without comparing all pairs.

A key is the coarsest 8 × 8 cosine coefficients of a thumbnail. Each image is indexed by the keys of several
windows, so that a crop finds its original, and looked up in each of its eight orientations. Large sets are
divided into cells of similar keys, and a query searches only the nearest cells (an inverted file).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from scipy.sparse import csr_array

from conceptlens.analysis.groups.thumbnails import SIDE, as_thumbnails, unit

_FREQUENCIES = 8
_SPANS = ((0.0, 1.0), (0.0, 0.9), (0.1, 1.0))
# Window × (rows, columns) × (start, end), as shares of the side. The first is the whole image.
WINDOWS = np.array([*product(_SPANS, _SPANS), [(0.05, 0.95)] * 2, [(0.1, 0.9)] * 2], np.float32)
ORIENTATIONS = 8

_EXHAUSTIVE_UP_TO = 1200  # images
_IMAGES_PER_CELL = 100
_CELLS_SEARCHED = 3
_LARGEST_CELL = 16_384  # keys
_BLOCK = 2**19  # similarities held at a time
_LEAST_SIMILARITY = 0.7


@dataclass(frozen=True)
class LookAlikePairs:
    """Pairs in which `image`, turned to `orientation`, looks like a `window` of `other`."""

    image: np.ndarray
    other: np.ndarray
    orientation: np.ndarray
    window: np.ndarray
    similarity: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> "LookAlikePairs":
        return LookAlikePairs(*(column[rows] for column in vars(self).values()))


def orient(pictures: np.ndarray, orientation: int) -> np.ndarray:
    """Bit 0 of `orientation` mirrors left and right, bit 1 top and bottom, and bit 2 then transposes."""
    if orientation & 1:
        pictures = pictures[:, :, ::-1]
    if orientation & 2:
        pictures = pictures[:, ::-1]
    return pictures.transpose(0, 2, 1) if orientation & 4 else pictures


@cache
def _cosines(start: float, end: float) -> np.ndarray:
    """Frequency × pixel: the cosine basis of a span. All rows but the first ignore a constant."""
    edges = np.clip((np.arange(SIDE + 1) / SIDE - start) / (end - start), 0, 1)
    frequency = np.arange(_FREQUENCIES)[:, None]
    basis = np.diff(edges * np.sinc(frequency * edges), axis=1)  # the integral of a cosine over each pixel
    return basis.astype(np.float32)


def _keys(pictures: np.ndarray, window: np.ndarray) -> np.ndarray:
    coefficients = _cosines(*window[0].tolist()) @ pictures @ _cosines(*window[1].tolist()).T
    # Amplitudes in photographs fall with frequency. Without this weight the coarsest few would decide alone.
    weight = SIDE * np.hypot(*np.indices((_FREQUENCIES, _FREQUENCIES), np.float32))
    return unit((coefficients * weight).reshape(len(pictures), -1))


def search_keys(descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The keys to index (n × windows × 64) and to look up (n × orientations × 64), as float16."""
    indexed = np.empty((len(descriptors), len(WINDOWS), _FREQUENCIES**2), np.float16)
    queries = np.empty((len(descriptors), ORIENTATIONS, _FREQUENCIES**2), np.float16)
    for rows in blocks(len(descriptors), 256):
        pictures = as_thumbnails(descriptors[rows])
        for number, window in enumerate(WINDOWS):
            indexed[rows, number] = _keys(pictures, window)
        for orientation in range(ORIENTATIONS):
            queries[rows, orientation] = _keys(orient(pictures, orientation).copy(), WINDOWS[0])
    return indexed, queries


def blocks(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def _pop_best(similarities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best column and its value, which is then struck out."""
    rows, columns = np.arange(len(similarities)), similarities.argmax(axis=1)
    values = similarities[rows, columns]
    similarities[rows, columns] = -np.inf
    return columns, values


def _nearest_cells(keys: np.ndarray, rows: np.ndarray, centres: np.ndarray, count: int) -> np.ndarray:
    nearest = np.empty((len(rows), count), np.int32)
    for part in blocks(len(rows), _BLOCK // max(len(centres), 64)):
        similarities = keys[rows[part]].astype(np.float32) @ centres.T
        for rank in range(count):
            nearest[part, rank] = _pop_best(similarities)[0]
    return nearest


def _cell_centres(keys: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """Three steps of spherical k-means on a sample of the keys."""
    sample = np.random.default_rng(0).choice(rows, min(len(rows), 50 * count), replace=False)
    points = keys[sample].astype(np.float32)
    centres = points[:count]
    for _ in range(3):
        cell = _nearest_cells(keys, sample, centres, 1)[:, 0]
        membership = csr_array((np.ones(len(cell), np.float32), (cell, np.arange(len(cell)))))
        centres = unit(membership @ points)
    return centres


def _by_cell(rows: np.ndarray, cells: np.ndarray, count: int) -> list[np.ndarray]:
    """For each cell, the `rows` that list it in their row of `cells`."""
    order = np.argsort(cells.ravel(), kind="stable")
    ends = np.cumsum(np.bincount(cells.ravel(), minlength=count))
    return np.split(rows[order // cells.shape[1]], ends[:-1])


def find_candidates(
    keys: tuple[np.ndarray, np.ndarray], images: np.ndarray, among: np.ndarray, count: int
) -> list[LookAlikePairs]:
    """The likeliest original `among` some images for each of `images`, then the second, up to `count`."""
    indexed, queries = (each.reshape(-1, _FREQUENCIES**2) for each in keys)
    index_rows = (among[:, None] * len(WINDOWS) + np.arange(len(WINDOWS))).ravel()
    query_rows = (images[:, None] * ORIENTATIONS + np.arange(ORIENTATIONS)).ravel()
    cells = [(index_rows, query_rows)]
    if len(images) * len(among) > _EXHAUSTIVE_UP_TO**2:
        centres = _cell_centres(indexed, index_rows, len(among) // _IMAGES_PER_CELL)
        members = _by_cell(index_rows, _nearest_cells(indexed, index_rows, centres, 1), len(centres))
        searched = _nearest_cells(queries, query_rows, centres, _CELLS_SEARCHED)
        cells = list(zip(members, _by_cell(query_rows, searched, len(centres)), strict=True))

    found = [(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32))]
    for cell, asking in cells:
        if len(cell):
            # Only keys that are practically equal overfill a cell, and then some of them stand for all.
            cell = cell[:: -(-len(cell) // _LARGEST_CELL)]
            found.extend(_search_cell(indexed, cell, queries, asking, count))
    query, match, similarity = map(np.concatenate, zip(*found, strict=True))
    (image, orientation), (other, window) = np.divmod(query, ORIENTATIONS), np.divmod(match, len(WINDOWS))
    return _ranked(LookAlikePairs(image, other, orientation, window, similarity), count)


def _search_cell(
    indexed: np.ndarray, cell: np.ndarray, queries: np.ndarray, asking: np.ndarray, count: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yields queries, their matches in up to `count` other images, and the similarities."""
    cell_keys, owner = indexed[cell].astype(np.float32), (cell // len(WINDOWS)).astype(np.int32)
    for part in blocks(len(asking), max(64, _BLOCK // len(cell))):
        rows = asking[part].astype(np.int32)
        similarities = queries[rows].astype(np.float32) @ cell_keys.T
        excluded = rows // ORIENTATIONS
        for _ in range(count):
            similarities[excluded[:, None] == owner] = -np.inf
            columns, values = _pop_best(similarities)
            close = values >= _LEAST_SIMILARITY
            rows, similarities, excluded = rows[close], similarities[close], owner[columns[close]]
            yield rows, cell[columns[close]].astype(np.int32), values[close]


def _ranked(pairs: LookAlikePairs, count: int) -> list[LookAlikePairs]:
    pairs = pairs[np.argsort(-pairs.similarity, kind="stable")]
    ranks = []
    for _ in range(count):
        images, first = np.unique(pairs.image, return_index=True)
        ranks.append(pairs[first])
        pairs = pairs[pairs.other != pairs.other[first][np.searchsorted(images, pairs.image)]]
    return ranks
