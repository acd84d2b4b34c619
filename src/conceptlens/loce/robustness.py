"""How much LoCEs change when noise is added to the network's input."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import stats

from conceptlens.errors import ConceptLensError
from conceptlens.loce.fitting.fitter import Fitted, Fitter
from conceptlens.loce.fitting.index_rows import check_unchanged, stored_jobs
from conceptlens.loce.fitting.plan import ImageJob
from conceptlens.loce.fitting.reopen import fitter_of, reopen
from conceptlens.loce.noise import NOISES
from conceptlens.options.model import ReopenOptions
from conceptlens.progress import bar, note
from conceptlens.stats.intervals import mean_interval
from conceptlens.store.folder import StudyFolder

GAUSSIAN = (0.01, 0.03, 0.05, 0.1)
SALT_AND_PEPPER = (0.001, 0.0025, 0.005, 0.01)
Noise = tuple[str, float]


def robustness(
    folder: StudyFolder,
    groups: np.ndarray,
    *,
    gaussian: Sequence[float] | None = None,
    salt_and_pepper: Sequence[float] | None = None,
    images: int,
    seed: int = 0,
    options: ReopenOptions | None = None,
) -> pd.DataFrame:
    """Pearson's r between each sample's clean and noisy LoCE, per layer, noise and level.

    `gaussian` has σ as shares of 255, and `salt_and_pepper` shares of the pixels. Without either, the
    paper's levels are used. `control` is r with the noisy
    LoCE of a sample from another of the samples' `groups`. A seeded sample of `images` images is used.
    """
    if gaussian is None and salt_and_pepper is None:
        gaussian, salt_and_pepper = GAUSSIAN, SALT_AND_PEPPER
    noises = [("gaussian", level) for level in gaussian or ()]
    noises += [("salt-and-pepper", level) for level in salt_and_pepper or ()]
    if not noises or not all(0 <= level <= 1 for _, level in noises) or images < 1:
        raise ConceptLensError("Give at least one image and one noise level. Levels are shares, from 0 to 1.")
    every = stored_jobs(folder, seed)
    jobs = every[:images]
    if len(jobs) < len(every):
        note(f"Using a seeded sample of {len(jobs)} of {len(every)} images. --images sets its size.")
    check_unchanged(jobs)
    with reopen(folder, options) as network:
        noisy = _refit(fitter_of(folder, network), jobs, noises, seed)
    return pd.DataFrame(_summaries(folder, groups, noisy))


def _refit(
    fitter: Fitter, jobs: Sequence[ImageJob], noises: Sequence[Noise], seed: int
) -> dict[Noise, Fitted]:
    parts: dict[Noise, list[Fitted]] = {noise: [] for noise in noises}
    with bar("Fitting under noise", len(jobs) * len(parts)) as advance:
        for batch, pixels in fitter.loader.jobs(jobs):
            for (kind, level), fits in parts.items():
                generators = (np.random.default_rng([seed, int(job.image.digest, 16)]) for job in batch)
                noisy = [
                    NOISES[kind](x, level, rng) for x, rng in zip(pixels.numpy(), generators, strict=True)
                ]
                fits.append(fitter.fit(batch, torch.from_numpy(np.stack(noisy))))
                advance(len(batch))
    return {noise: Fitted.joined(fits) for noise, fits in parts.items()}


def pearson(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Row by row. A constant row gives NaN."""
    with warnings.catch_warnings(action="ignore", category=stats.ConstantInputWarning):
        return stats.pearsonr(a, b, axis=1).statistic


def _summaries(
    folder: StudyFolder, groups: np.ndarray, noisy: dict[Noise, Fitted]
) -> Iterator[dict[str, Any]]:
    rows = folder.rows(next(iter(noisy.values())).keys)
    groups = groups[rows]
    other = np.roll(np.arange(len(rows)), len(rows) // 2)
    for layer in folder.layers:
        clean, ok = folder.fits(layer).vectors[rows], folder.fits(layer).ok[rows]
        for (kind, level), fitted in noisy.items():
            vectors = fitted.layers[layer]["vectors"]
            r = np.where(ok, pearson(clean, vectors), np.nan)
            control = np.where(ok & (groups != groups[other]), pearson(clean, vectors[other]), np.nan)
            yield {
                "layer": layer,
                "noise": kind,
                "level": level,
                "samples": int(np.isfinite(r).sum()),
                **dict(zip(("r", "low", "high"), mean_interval(r, groups), strict=True)),
                "std": pd.Series(r).std(),
                "control": pd.Series(control).mean(),
            }
