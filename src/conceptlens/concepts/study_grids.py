"""A study's images as grids in memory, and its centroids, for the methods that apply vectors to images."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from conceptlens.loce.fitting.fitter import Fitter, decode_targets
from conceptlens.loce.fitting.index_rows import check_unchanged
from conceptlens.loce.fitting.plan import ImageJob
from conceptlens.loce.probe import Probe
from conceptlens.loce.segmenter import Examples, Segmenter
from conceptlens.loce.targets import as_views
from conceptlens.loce.thresholds import SHAPE
from conceptlens.progress import bar, note
from conceptlens.stats.indexing import centroids
from conceptlens.store.manifest import LayerShape
from conceptlens.store.shards import Fits

MEMORY = 2 * 2**30
BATCH_SAMPLES = 32


def within_memory(
    jobs: Sequence[ImageJob], shape: LayerShape, per_concept: int | None = None
) -> list[ImageJob]:
    """The images that fit into `MEMORY`, chosen so that rare concepts keep theirs. The order is kept.

    With `per_concept`, an image is needed only while one of its concepts has fewer images than that.
    """
    seen: Counter[str] = Counter()
    ranks = []
    for job in jobs:
        concepts = {sample.concept for sample in job.samples}
        ranks.append(min(seen[concept] for concept in concepts))
        seen.update(concepts)
    order = [at for at in np.argsort(ranks, kind="stable") if per_concept is None or ranks[at] < per_concept]
    grid, sample = 4 * shape.channels * shape.height * shape.width, 4 * 7 * SHAPE[0] * SHAPE[1]
    sizes = np.cumsum([grid + sample * len(jobs[at].samples) for at in order])
    chosen = order[: max(2, int(np.searchsorted(sizes, MEMORY)))]
    if len(chosen) < len(order):
        note(f"Using a seeded sample of {len(chosen)} of {len(jobs)} images, which is what fits into 2 GB.")
    return [jobs[at] for at in sorted(chosen)]


def load_examples(
    fitter: Fitter, layer: str, jobs: Sequence[ImageJob], numbers: Mapping[str, int], purpose: str
) -> list[Examples]:
    """The samples keep the order that they have in `jobs`, which is best `Loader.by_size`."""
    check_unchanged(jobs)
    batches: list[Examples] = []
    waiting: list[tuple[ImageJob, Tensor]] = []
    with bar(purpose, len(jobs)) as advance:
        for batch, pixels in fitter.loader.jobs(jobs):
            views = as_views(fitter.grids(pixels)[layer].nan_to_num(0, 0, 0))
            if waiting and waiting[0][1].shape != views[0].shape:
                batches.append(_examples(waiting, numbers))
                waiting = []
            waiting += zip(batch, views, strict=True)
            advance(len(batch))
            if batch[-1] is jobs[-1] or sum(len(job.samples) for job, _ in waiting) >= BATCH_SAMPLES:
                batches.append(_examples(waiting, numbers))
                waiting = []
    return batches


def _examples(images: Sequence[tuple[ImageJob, Tensor]], numbers: Mapping[str, int]) -> Examples:
    views = torch.stack([view for _, view in images])
    samples = [(at, sample) for at, (job, _) in enumerate(images) for sample in job.samples]
    targets = decode_targets(samples, views.device)
    targets.keep_only(SHAPE)
    return Examples(views, targets, torch.tensor([numbers[s.concept] for _, s in samples]).to(views.device))


def centroid_segmenter(
    probe: Probe, fits: Fits, clusters: Iterable[tuple[np.ndarray, np.ndarray]], device: torch.device
) -> Segmenter:
    """`clusters` has each concept's rows and their sub-concept numbers. With all 0, that gives GloCEs.

    A LoCE counts by its fit IoU. An SGloCE is a mean of few, so it goes halfway to the GloCE: the maximum
    over noisy maps would pick up their noise.
    """

    def filters(rows: np.ndarray, numbers: np.ndarray) -> Tensor:
        weighted = fits.vectors[rows] * fits.iou[rows, None]
        means = np.vstack([weighted.mean(0), centroids(weighted, numbers)])
        scaled = probe.scaled(torch.from_numpy(means).float().to(device))
        return probe.raw(probe.scaled(scaled[1:] + scaled[0]))[0]

    return Segmenter.of([filters(*cluster) for cluster in clusters])
