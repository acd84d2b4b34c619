"""Masks as run lengths. Boxes are (x0, y0, x1, y1) in pixels, and end before x1 and y1.

pycocotools checks nothing, so what comes from a label file goes through `shapes` first.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as _coco

from conceptlens.data.dataset import Rle, Unusable
from conceptlens.data.images import Size, describe, opened
from conceptlens.data.text import number

coco: Any = _coco


def encode(array: np.ndarray) -> Rle:
    return coco.encode(np.asfortranarray(array, dtype=bool).view(np.uint8))


def decode(rle: Rle) -> np.ndarray:
    lengths = run_lengths(rle["counts"])
    height, width = rle["size"]
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(width, height).T


def run_lengths(counts: bytes | str) -> np.ndarray:
    """The runs in a compressed string, down the columns and starting with a run of zeros.

    A number is written in characters of five bits, lowest first, plus 32 on all but its last. From the
    fourth on, it is the difference from the run two before.
    """
    text = counts.encode(errors="surrogatepass") if isinstance(counts, str) else counts
    codes = np.frombuffer(text, np.uint8).astype(np.int64) - 48
    if not len(codes) or codes.min() < 0 or codes.max() > 63 or codes[-1] >= 32:
        raise Unusable("damaged run-length mask")
    ends = np.flatnonzero(codes < 32) + 1
    digits = np.diff(ends, prepend=0)
    if digits.max() > 7:
        raise Unusable("damaged run-length mask")
    place = np.arange(len(codes)) - np.repeat(ends - digits, digits)
    lengths = np.add.reduceat((codes & 31) << 5 * place, ends - digits)
    lengths -= (codes[ends - 1] >> 4) << 5 * digits
    lengths[1::2] = lengths[1::2].cumsum()
    lengths[2::2] = lengths[2::2].cumsum()
    return lengths


def from_edges(edges: np.ndarray, size: Size) -> Rle:
    """The mask whose value flips at each of `edges`, which count pixels down the columns."""
    total = size[0] * size[1]
    edges, repeats = np.unique(edges, return_counts=True)
    lengths = np.diff(edges[(repeats % 2 == 1) & (edges < total)], prepend=0, append=total)
    return coco.frPyObjects({"size": list(size), "counts": lengths.tolist()}, *size)


def from_patch(patch: np.ndarray, x: int, y: int, size: Size) -> Rle:
    """A small boolean array with its corner at (x, y), clipped to the image."""
    patch = patch[max(-y, 0) : max(size[0] - y, 0), max(-x, 0) : max(size[1] - x, 0)]
    columns, rows = np.nonzero(np.diff(patch.T, prepend=False, append=False))
    return from_edges((columns + max(x, 0)) * size[0] + rows + max(y, 0), size)


def union(rles: Iterable[Rle]) -> Rle:
    parts = list(rles)
    if len({tuple(part["size"]) for part in parts}) != 1:
        raise ValueError("A union takes one or more masks of one size.")
    while len(parts) > 1:  # pycocotools joins one mask at a time, which is quadratic in many parts
        parts = [coco.merge(parts[start : start + 16]) for start in range(0, len(parts), 16)]
    return parts[0]


def difference(rle: Rle, other: Rle) -> Rle:
    """`rle` without `other`: where their union and `other` differ."""
    edges = [run_lengths(each["counts"]).cumsum() for each in (union([rle, other]), other)]
    return from_edges(np.concatenate(edges), (rle["size"][0], rle["size"][1]))


def area(rle: Rle) -> int:
    """In pixels."""
    return int(coco.area(rle))


def box(rle: Rle) -> tuple[int, int, int, int]:
    x, y, width, height = map(int, coco.toBbox(rle))
    return x, y, x + width, y + height


def from_box(box: Sequence[float], size: Size) -> Rle:
    """The part of the box that lies in the image."""
    x0, y0, x1, y1 = (min(max(number(value), 0), size[1 - axis % 2]) for axis, value in enumerate(box))
    return coco.frPyObjects(np.array([[x0, y0, max(x1 - x0, 0), max(y1 - y0, 0)]], float), *size)[0]


def check_fit(labelled: Size, image: Size) -> None:
    if labelled != image:
        detail = f"the labels are {describe(labelled)}, the image is {describe(image)}"
        raise Unusable("labels and image differ in size", detail)


def read_mask(path: Path | str, size: Size) -> Rle:
    """One mask from a picture of `size`: what is opaque in a cut-out, and otherwise what is not black."""
    with opened(Path(path), "mask") as image:
        check_fit((image.height, image.width), size)
        if image.mode in ("RGBA", "LA") and (alpha := np.asarray(image.getchannel("A"))).min() < 128:
            return encode(alpha >= 128)
        values = np.asarray(image if len(image.getbands()) == 1 else image.convert("RGB"))
        values = values.max(axis=2) if values.ndim == 3 else values
        return encode(values > (values.max() // 2 if image.format == "JPEG" else 0))
