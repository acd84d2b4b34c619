"""Passes probe images through a network, and finds the crops that each CAV responds to most."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from conceptlens.concepts.probe_set import Images, ProbeSet, distinct_files
from conceptlens.data.dataset import Tally
from conceptlens.errors import ConceptLensError, unknown
from conceptlens.models.fields import receptive_field
from conceptlens.models.network import Network
from conceptlens.naming.crops import LEGIBLE, Crop, span
from conceptlens.naming.description import ProbeCrops
from conceptlens.naming.selection import DEFAULT_STRATEGY, STRATEGIES, Selection, pool_size, set_size
from conceptlens.options.pixels import PixelOptions
from conceptlens.progress import note

FEWEST_IMAGES = 10


def find_crops(
    network: Network,
    layer: str,
    images: Images,
    vectors: np.ndarray | None,
    *,
    strategy: str = DEFAULT_STRATEGY,
    count: int | None = None,
    seed: int = 0,
    reading: PixelOptions | None = None,
) -> ProbeCrops:
    """The `count` best crops of each row of `vectors`, or of each channel if that is None.

    `images` is a folder or a list of files. Neither their order nor their names matter.
    """
    if strategy not in STRATEGIES:
        raise unknown("strategy", strategy, STRATEGIES)
    shape = network.layer(layer)
    directions = None if vectors is None else _unit_rows(vectors, layer, shape.channels).to(network.device)
    tally = Tally()
    files = distinct_files(images, tally)

    check_crop_count(count, len(files))
    selection = Selection(strategy, count or set_size(len(files)))
    probes: list[Crop] = []
    for read, pixels in ProbeSet(network, files, tally, reading).batches("Scoring probe images"):
        scores = network.grids(pixels, [layer])[layer].flatten(2)
        scores = scores if directions is None else directions @ scores
        selection.add(*(each.cpu().numpy() for each in (scores.mean(2), *scores.max(2))))
        probes += map(Crop.whole, read)
    for line in tally.lines():
        note(line)
    if len(probes) < FEWEST_IMAGES:
        raise ConceptLensError(
            f"Naming needs at least {FEWEST_IMAGES} different images that can be read, and found "
            f"{len(probes)}. Give a larger folder of probe images."
        )

    cut = _cutter(network, layer, probes, strategy)
    sets = [[cut(*entry) for entry in each[["image", "cell"]].tolist()] for each in selection.result()]
    rng, size = np.random.default_rng(seed), pool_size(min(selection.size, len(probes)))
    drawn = np.resize(rng.permutation(len(probes)), size).tolist()
    cells = rng.integers(shape.height * shape.width, size=size).tolist()
    return ProbeCrops(sets, list(dict.fromkeys(map(cut, drawn, cells))), selection.flat().tolist(), seed)


def check_crop_count(count: int | None, images: int) -> None:
    if count and FEWEST_IMAGES <= images < 2 * count:
        raise ConceptLensError(
            f"{count} crops are too many for {images} probe images: take at most half of them, or every "
            "vector gets much the same images."
        )


def _unit_rows(vectors: np.ndarray, layer: str, channels: int) -> Tensor:
    if vectors.ndim != 2 or vectors.shape[1] != channels or not len(vectors):
        raise ConceptLensError(
            f"{layer} has {channels} channels, so the vectors must be an array of m × {channels}, "
            f"not of {' × '.join(map(str, vectors.shape))}."
        )
    lengths = np.linalg.norm(vectors.astype(np.float64), axis=1, keepdims=True)
    if len(bad := np.flatnonzero(~np.isfinite(lengths) | (lengths == 0))):
        raise ConceptLensError(
            f"Vector {bad[0]} is zero or not finite, so it has no direction. Leave it out."
        )
    return torch.from_numpy(vectors / lengths).float()


def _cutter(network: Network, layer: str, probes: list[Crop], strategy: str) -> Callable[[int, int], Crop]:
    """(image, cell) → the crop that the strategy takes."""
    if strategy == "mean":
        return lambda image, _: probes[image]
    field, columns = receptive_field(network, layer), network.layer(layer).width
    # A window only stands in for a larger field, and half of a thumbnail shows nothing that has a name.
    least = LEGIBLE if field.window else 1

    def cut(image: int, cell: int) -> Crop:
        height, width = probes[image].image.size
        x0, y0, x1, y1 = field.box(*divmod(cell, columns))
        left, right = span((x0 + x1) / 2 * width, max((x1 - x0) * width, least), width)
        top, bottom = span((y0 + y1) / 2 * height, max((y1 - y0) * height, least), height)
        return replace(probes[image], box=(left, top, right, bottom))

    return cut
