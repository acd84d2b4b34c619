"""A trial before a long run: what the labels hold, how long the fit will take, and a few fits to look at."""

import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor

from conceptlens.data import masks
from conceptlens.data.dataset import Dataset, Tally, Unusable
from conceptlens.data.intensity import PixelFormat, is_flat
from conceptlens.loce.fitting.calibrate import Spill, calibrate
from conceptlens.loce.fitting.fitter import Fitter
from conceptlens.loce.fitting.pixel_format import pixel_format_for, read_as
from conceptlens.loce.fitting.plan import ImageJob, nothing_to_fit, plan
from conceptlens.loce.fitting.run import chosen_layers
from conceptlens.loce.settings import FitSettings
from conceptlens.models.batches import prefetch
from conceptlens.models.network import Network
from conceptlens.outputs import Output
from conceptlens.progress import track

TRIAL_IMAGES = 8
FLAT = "warning, image is flat as the model gets it (see --range and --bands)"


@dataclass(frozen=True)
class CheckedSample:
    """One sample, with the image as the network gets it."""

    image: str
    concept: str
    pixels: np.ndarray  # H × W × 3
    mask: np.ndarray
    projection: np.ndarray  # on the grid; positive where the fit sees the concept


@dataclass(frozen=True)
class Check:
    format: str
    images: int
    samples: int
    concepts: pd.DataFrame  # concept, samples
    notes: dict[str, list[str]]  # what is skipped or read in a special way: names by reason
    size: tuple[int, int]
    device: str
    layers: list[str]
    seconds: float  # the estimate for the fit
    trials: list[CheckedSample]  # in the first of the layers
    pixels: str = ""  # what was decided about deep or multi-band images


def check_run(
    network: Network,
    dataset: Dataset,
    settings: FitSettings,
    layers: Sequence[str] | None,
    concepts: Sequence[str] | None,
    asked: PixelFormat,
    picture: Output | None = None,
) -> Check:
    layers, tally = chosen_layers(network, layers), Tally()
    start = time.perf_counter()
    jobs = plan(dataset, settings, concepts, tally)
    reading = time.perf_counter() - start
    if picture:
        picture.protect([dataset.source, *(job.image.path for job in jobs)])
    pixel_format = pixel_format_for(jobs, asked, network.channels, settings.seed)
    jobs = _decodable(read_as([job for job in jobs if job.samples], pixel_format), tally)
    trial = jobs[: max(TRIAL_IMAGES, 2 * network.batch_size)]
    with tempfile.TemporaryDirectory() as scratch:
        statistics = trial and calibrate(
            network, layers, settings, trial, lambda *_: None, Spill(Path(scratch))
        )
    if not statistics:
        raise nothing_to_fit(tally)
    fitter = Fitter(network, layers, settings, statistics)
    fitter.fit(*next(fitter.loader.jobs(trial[:1])))  # the first fit is slow
    start = time.perf_counter()
    fits = [(batch, pixels, fitter.fit(batch, pixels)) for batch, pixels in fitter.loader.jobs(trial)]
    seconds = reading + (time.perf_counter() - start) * len(jobs) / len(trial)

    trials: list[CheckedSample] = []
    for batch, pixels, fitted in fits:
        projections = dict(zip(fitted.keys, fitted.layers[layers[0]]["projections"], strict=True))
        for job, image in zip(batch, _as_pictures(pixels), strict=True):
            if len(trials) < TRIAL_IMAGES:
                sample = max(job.samples, key=lambda each: masks.area(each.mask))
                mask = masks.decode(sample.mask)
                trials.append(
                    CheckedSample(job.image.name, sample.concept, image, mask, projections[sample.key])
                )
    counts = Counter(sample.concept for job in jobs for sample in job.samples)
    table = pd.DataFrame(
        sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])), columns=["concept", "samples"]
    )
    found = dataset.format, len(jobs), counts.total(), table, tally.items
    return Check(*found, network.size, str(network.device), layers, seconds, trials, pixel_format.note)


def _as_pictures(pixels: Tensor) -> np.ndarray:
    """B × H × W × 3. Of more bands, the first three are shown."""
    return pixels[:, [band % pixels.shape[1] for band in range(3)]].permute(0, 2, 3, 1).numpy()


def _decodable(jobs: Sequence[ImageJob], tally: Tally) -> list[ImageJob]:
    """Counts the other images in the tally, and also those that show the model nothing."""

    def flat_or_fault(job: ImageJob) -> bool | Unusable:
        try:
            return is_flat(job.file.read_bands(at_least=(64, 64)))
        except Unusable as error:
            return error

    outcomes = (each for batch in prefetch(jobs, flat_or_fault, 32) for each in batch)
    good = []
    for job, outcome in zip(jobs, track(outcomes, "Trying the images", len(jobs)), strict=True):
        if isinstance(outcome, Unusable):
            tally.add(f"skipped, {outcome.reason}", job.image.name)
            continue
        if outcome:
            tally.add(FLAT, job.image.name)
        good.append(job)
    return good
