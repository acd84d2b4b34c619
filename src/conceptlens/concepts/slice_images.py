"""Ranks unlabelled images by how much they hold of a slice."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch

from conceptlens.concepts.probe_set import Images, distinct_files
from conceptlens.data import masks
from conceptlens.data.dataset import Tally, Unusable
from conceptlens.data.image_file import ImageFile
from conceptlens.errors import ConceptLensError
from conceptlens.failures.slices.appearance import COLUMNS, SIDE, appearance
from conceptlens.failures.slices.query import SliceQuery
from conceptlens.loce.fitting.reopen import reopen
from conceptlens.loce.fitting.run import own_layers
from conceptlens.loce.fitting.stream import Loader
from conceptlens.loce.settings import FitSettings
from conceptlens.options.model import ReopenOptions
from conceptlens.progress import note, track
from conceptlens.stats.indexing import centroids
from conceptlens.store.folder import StudyFolder

SMALLEST_SHARE = 0.02  # of an image's cells that its score rests on


def rank_images(
    folder: StudyFolder, query: SliceQuery, images: Images, options: ReopenOptions
) -> pd.DataFrame:
    """`image`, and its `score` in standard deviations among these images, the highest first.

    In each layer, an image scores by its best cells under the slice's filter: as many as a member has.
    Where light or colour defines the slice, the image's own counts as much as all layers.
    """
    rows = _members(folder, query)
    measure = query.measure and f"image {query.measure.split()[-1]}"
    measure = measure if query.measure in COLUMNS else None
    filters, tally = dict(_filters(folder, rows)), Tally()
    if not filters and not measure:
        raise ConceptLensError(
            f"The slice “{query.title}” has no sample in {folder.path}, and no look to go by. "
            "Use the study that it was found in, or another slice."
        )
    share = max(float(folder.samples["area"].iloc[rows].mean()), SMALLEST_SHARE) if len(rows) else 1.0
    paths, by_layers, by_look = [], [], []
    files = list(_files(folder, images, tally))
    with reopen(folder, options) as network:
        loader = Loader(network, FitSettings.stored(folder.manifest.settings).keep_shape)
        for read, pixels in loader.batches(
            track(files, "Scoring images"),
            lambda file: file,
            lambda file, error: error.count(tally, file.path.name),
        ):
            paths += [str(file.path) for file in read]
            grids = network.grids(pixels, list(filters)) if filters else {}
            scores = [_best_cells(grids[layer], each, share) for layer, each in filters.items()]
            by_layers.append(np.reshape(scores, (len(filters), len(read))).T)
            by_look += [[query.sign * _look(file, measure)] for file in read if measure]
    for line in tally.lines():
        note(line)
    if not paths:
        raise ConceptLensError("None of the images can be read. Give a folder of image files.")
    parts = [each for each in (np.concatenate(by_layers), np.array(by_look)) if each.size]
    score = _standard(np.sum([_standard(_standard(each).sum(1)) for each in parts], axis=0))
    return pd.DataFrame({"image": paths, "score": score}).sort_values(
        "score", ascending=False, ignore_index=True
    )


def _files(folder: StudyFolder, images: Images, tally: Tally) -> Iterator[ImageFile]:
    for digest, path in distinct_files(images, tally):
        try:
            yield ImageFile.at(path, digest, folder.pixel_format)
        except Unusable as error:
            error.count(tally, path.name)


def _members(folder: StudyFolder, query: SliceQuery) -> np.ndarray:
    """A slice of false detections has no samples. Its concept's stand in."""
    if not query.samples:
        return np.flatnonzero(folder.samples["concept"] == query.concept)
    rows = pd.Index(folder.samples["id"]).get_indexer(query.samples)
    if (rows < 0).any():
        note(f"{(rows < 0).sum():,} of the slice's {len(rows):,} samples are not in this study.")
    return rows[rows >= 0]


def _filters(folder: StudyFolder, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """For each layer: what sets the members apart from their concepts, and as much of what they are."""
    concepts = pd.factorize(folder.samples["concept"])[0]
    for layer in own_layers(folder.manifest):
        fits = folder.fits(layer)
        if len(members := rows[fits.ok[rows]]):
            own = fits.filters[members].mean(0)
            usual = centroids(fits.filters[fits.ok], concepts[fits.ok])[concepts[members]].mean(0)
            yield layer, own - usual / 2


def _best_cells(grids: torch.Tensor, weights: np.ndarray, share: float) -> np.ndarray:
    cells = torch.from_numpy(weights).to(grids) @ grids.flatten(2)
    return cells.topk(max(1, round(share * cells.shape[1]))).values.mean(1).cpu().numpy()


def _look(file: ImageFile, measure: str) -> float:
    image = file.read_checked(min(1, SIDE / max(file.size)))
    whole = masks.from_box((0, 0, *file.size[::-1]), file.size)
    return float(appearance(image, [whole])[0, COLUMNS.index(measure)])


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(0)) / (values.std(0) + 1e-12)
