"""Applies a study's concept and sub-concept vectors to a new image."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from conceptlens.analysis.space import Space
from conceptlens.analysis.splits import sub_concept_numbers
from conceptlens.concepts.study_grids import centroid_segmenter, load_examples, within_memory
from conceptlens.concepts.vectors import ConceptVectors
from conceptlens.data import masks
from conceptlens.data.image_file import ImageFile
from conceptlens.errors import ConceptLensError
from conceptlens.files import digest
from conceptlens.loce.fitting.fitter import Fitter
from conceptlens.loce.fitting.index_rows import stored_jobs
from conceptlens.loce.fitting.reopen import fitter_of, reopen
from conceptlens.loce.fitting.stream import Loader
from conceptlens.loce.resample import resize
from conceptlens.loce.segmenter import Segmenter, presence_gates, relative
from conceptlens.loce.targets import as_views
from conceptlens.options.declare import among
from conceptlens.options.model import ReopenOptions
from conceptlens.progress import note
from conceptlens.store.folder import Arrays, StudyFolder

MIN_SAMPLES = 5
CALIBRATION_IMAGES = 30  # for each concept


def segment(
    space: Space,
    image: ImageFile,
    *,
    concepts: Sequence[str] | None = None,
    options: ReopenOptions | None = None,
) -> pd.DataFrame:
    """A row for each concept, followed by one for each of its sub-concepts if it has several.

    `score` is the map's peak less the peak that presence needs, and `mask` is a boolean array of the image's
    size, all False for an absent concept.
    """
    folder, layer, size = space.folder, space.layer, image.size
    sub_concepts = space.spread(sub_concept_numbers(space), 0)
    concepts = concepts and among(concepts, space.spaces.concepts, "concept")
    members = _usable(space, concepts)
    with reopen(folder, options) as network, torch.no_grad():
        fitter = fitter_of(folder, network, layer)
        pixels = fitter.loader.pixels(image)
        key = layer, digest(sub_concepts.tobytes())
        stored = folder.cached(
            "segmenter", key, lambda: _calibrate(folder, layer, fitter, members, sub_concepts)
        )
        gates = stored.pop("gates")
        segmenter = Segmenter(**{name: torch.from_numpy(values) for name, values in stored.items()})
        maps = segmenter.every_map(as_views(fitter.grids(pixels[None])[layer]).cpu())[0]
    rows = [
        row
        for number, (concept, own) in enumerate(members.items())
        if concepts is None or concept in concepts
        for row in _rows(
            concept,
            maps[number, : sub_concepts[own].max() + 1],
            float(segmenter.shares[number]),
            float(gates[number]),
            size,
        )
    ]
    return pd.DataFrame(rows).astype({"sub_concept": "Int64"})


def segment_by_vectors(
    folder: StudyFolder,
    image: ImageFile,
    vectors: ConceptVectors,
    *,
    concepts: Sequence[str] | None = None,
    options: ReopenOptions | None = None,
) -> pd.DataFrame:
    """The same table for given vectors, whose masks are where `filter · activation + bias > 0`."""
    concepts = concepts and among(concepts, vectors.names, "concept")
    with reopen(folder, options) as network, torch.no_grad():
        vectors.check(network)
        pixels = Loader(network, bool(folder.manifest.settings.get("keep_shape"))).pixels(image)
        grid = network.grids(pixels[None], [vectors.layer])[vectors.layer][0].cpu()
    filters, biases = (torch.tensor(each, dtype=torch.float32) for each in (vectors.filters, vectors.biases))
    maps = torch.einsum("kc,chw->khw", filters, grid) + biases[:, None, None]
    rows = [
        row
        for name, own in zip(vectors.names, maps, strict=True)
        if concepts is None or name in concepts
        for row in _rows(name, own[None], share=0.0, gate=0.0, size=image.size)
    ]
    return pd.DataFrame(rows).astype({"sub_concept": "Int64"})


def _usable(space: Space, asked: Sequence[str] | None) -> dict[str, np.ndarray]:
    """Each concept's good fits, if it has enough for a centroid."""
    folder, ok = space.folder, space.spaces.usable(space.layer)
    every = {name: rows[ok[rows]] for name, rows in sorted(folder.samples.groupby("concept").indices.items())}
    few = [concept for concept in asked or every if len(every[concept]) < MIN_SAMPLES]
    if len(few) == len(asked or every):
        raise ConceptLensError(f"Segmenting needs a concept with {MIN_SAMPLES} good fits. Fit more images.")
    if few:
        note(f"Left out, with fewer than {MIN_SAMPLES} good fits: {', '.join(few)}.")
    return {concept: rows for concept, rows in every.items() if len(rows) >= MIN_SAMPLES}


def _calibrate(
    folder: StudyFolder, layer: str, fitter: Fitter, members: dict[str, np.ndarray], sub_concepts: np.ndarray
) -> Arrays:
    """Thresholds come from the study's images with a concept, and gates also from those without it."""
    others = set(folder.samples["key"][~folder.samples["concept"].isin(list(members))])
    jobs = [kept for job in stored_jobs(folder, 0) if (kept := job.without(others)).samples]
    jobs = fitter.loader.by_size(within_memory(jobs, folder.shape(layer), CALIBRATION_IMAGES))
    numbers = {concept: number for number, concept in enumerate(members)}
    batches = load_examples(fitter, layer, jobs, numbers, "Calibrating, once for this layer")
    clusters = ((rows, sub_concepts[rows]) for rows in members.values())
    segmenter = centroid_segmenter(
        fitter.probes[layer], folder.fits(layer), clusters, fitter.network.device
    ).calibrated(batches)
    peaks = torch.cat([segmenter.every_map(batch.views).amax((2, 3, 4)) for batch in batches]).cpu()
    present = torch.zeros(peaks.shape, dtype=torch.bool)
    for at, job in enumerate(jobs):
        present[at, [numbers[sample.concept] for sample in job.samples]] = True
    tensors = vars(segmenter) | {"gates": presence_gates(peaks, present)}
    return {name: values.cpu().numpy() for name, values in tensors.items()}


def _rows(
    concept: str, maps: Tensor, share: float, gate: float, size: tuple[int, int]
) -> Iterator[dict[str, Any]]:
    """A pixel of the concept's mask belongs to the sub-concept whose map is highest there, if present."""

    def row(sub_concept: int | None, peak: Tensor, mask: np.ndarray) -> dict[str, Any]:
        area = 0.0 if mask is nothing else float(mask.mean())
        return {
            "concept": concept,
            "sub_concept": sub_concept,
            "present": area > 0,
            "score": float(peak) - gate,
            "area": area,
            "box": list(masks.box(masks.encode(mask))) if area else None,
            "mask": mask,
        }

    nothing = np.broadcast_to(False, size)
    found = bool(maps.max() > gate)
    whole = (resize(relative(maps.amax(0)), size) > share).numpy() if found else nothing
    yield row(None, maps.max(), whole)
    if len(maps) > 1:
        highest = None
        if found:
            absent = maps.amax((1, 2), keepdim=True) <= gate
            highest = resize(maps, size).masked_fill_(absent, -torch.inf).max(0).indices.numpy()
        for number, own in enumerate(maps):
            yield row(number + 1, own.max(), whole & (highest == number) if found else nothing)
