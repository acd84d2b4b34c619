"""Compares the centroids of LoCEs with global concept vectors, on images that neither was made from."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import torch

from conceptlens.analysis.distances import unit
from conceptlens.analysis.space import Spaces
from conceptlens.analysis.subconcepts import sub_concepts
from conceptlens.concepts.study_grids import centroid_segmenter, load_examples, within_memory
from conceptlens.errors import ConceptLensError
from conceptlens.loce.baselines.net2vec import net2vec, sparse_net2vec
from conceptlens.loce.baselines.netdissect import netdissect
from conceptlens.loce.fitting.index_rows import stored_jobs
from conceptlens.loce.fitting.plan import ImageJob
from conceptlens.loce.fitting.reopen import fitter_of, reopen
from conceptlens.loce.probe import Probe
from conceptlens.loce.segmenter import Examples, Segmenter
from conceptlens.options.model import ReopenOptions
from conceptlens.progress import note, track
from conceptlens.stats.intervals import mean_interval, share_interval

MIN_TRAINING = 5
ORACLE = "SGloCE, best by the true mask"


@dataclass(frozen=True)
class Trained:
    segmenter: Segmenter
    seconds: float


def baselines(
    spaces: Spaces,
    layer: str,
    *,
    test_share: float = 0.3,
    by: str | None = None,
    seed: int = 0,
    options: ReopenOptions | None = None,
) -> pd.DataFrame:
    """Each method's IoU on held-out images, overall or `by` "concept" or "supercategory".

    All thresholds but NetDissect's, which is part of its definition, are calibrated on the training images.
    `gain` is the paired difference from Net2Vec. `seconds` is the time to train and calibrate, given the
    grids and the study's LoCEs.
    """
    if not 0 < test_share < 1:
        raise ConceptLensError(f"The share of test images must be between 0 and 1, not {test_share}.")
    if by not in (None, "concept", "supercategory"):
        raise ConceptLensError(f"Results can be split by concept or by supercategory, not by {by!r}.")
    folder = spaces.folder
    if folder.data.kind == "classes":
        raise ConceptLensError("The baselines are compared by their masks, and these labels have none.")
    train, test, numbers = _split(spaces, layer, test_share, seed)
    with reopen(folder, options) as network, torch.no_grad():
        fitter = fitter_of(folder, network, layer)
        train, test = fitter.loader.by_size(train), fitter.loader.by_size(test)
        training = load_examples(fitter, layer, train, numbers, "Training images")
        rows = folder.rows([sample.key for job in train for sample in job.samples])
        methods = _train(spaces, layer, rows, fitter.probes[layer], training, len(numbers), seed)
        del training
        testing = load_examples(fitter, layer, test, numbers, "Held-out images")
        methods[ORACLE] = methods["SGloCE"]
        overlaps = {
            name: torch.cat([each.segmenter.overlaps(batch, name == ORACLE) for batch in testing])
            .cpu()
            .numpy()
            for name, each in methods.items()
        }
    samples = folder.samples.assign(group=spaces.groups).iloc[
        folder.rows([sample.key for job in test for sample in job.samples])
    ]
    supercategories = folder.data.supercategories
    samples = samples.assign(supercategory=[supercategories.get(each, each) for each in samples["concept"]])
    return pd.DataFrame(_summaries(layer, samples, by, methods, overlaps))


def _split(
    spaces: Spaces, layer: str, test_share: float, seed: int
) -> tuple[list[ImageJob], list[ImageJob], dict[str, int]]:
    """By groups, so that copies and neighbouring frames stay on one side."""
    folder = spaces.folder
    jobs = within_memory(stored_jobs(folder, seed), folder.shape(layer))
    groups = spaces.groups[folder.rows([job.samples[0].key for job in jobs])]
    order = pd.unique(groups)
    held_out = np.isin(groups, order[: max(1, round(test_share * len(order)))])
    train, test = list(compress(jobs, ~held_out)), list(compress(jobs, held_out))
    rows = folder.rows([sample.key for job in train for sample in job.samples])
    usable = Counter(folder.samples["concept"].iloc[rows[folder.fits(layer).ok[rows]]])
    tested = {sample.concept for job in test for sample in job.samples}
    concepts = sorted(concept for concept in tested if usable[concept] >= MIN_TRAINING)
    needs = f"{MIN_TRAINING} good training fits and a held-out sample"
    if not concepts:
        raise ConceptLensError(f"No concept has {needs}. Fit more images.")
    if left := sorted(set(folder.samples["concept"]) - set(concepts)):
        note(f"Left out for want of {needs}: {', '.join(left)}.")
    others = set(folder.samples["key"][~folder.samples["concept"].isin(concepts)])
    train, test = ([j for job in side if (j := job.without(others)).samples] for side in (train, test))
    return train, test, {concept: number for number, concept in enumerate(concepts)}


def _train(
    spaces: Spaces,
    layer: str,
    rows: np.ndarray,
    probe: Probe,
    batches: Sequence[Examples],
    count: int,
    seed: int,
) -> dict[str, Trained]:
    fits, device = spaces.folder.fits(layer), batches[0].views.device
    concepts = torch.cat([batch.concepts for batch in batches]).cpu().numpy()
    members = [rows[(concepts == number) & fits.ok[rows]] for number in range(count)]

    def centroids(split: Callable[[np.ndarray], np.ndarray]) -> Segmenter:
        clusters = ((each, split(each)) for each in members)
        return centroid_segmenter(probe, fits, clusters, device).calibrated(batches)

    trained: dict[str, Trained] = {}
    methods = {
        "SGloCE": lambda: centroids(
            lambda each: sub_concepts(unit(fits.vectors[each]), seed, spaces.groups[each]).labels
        ),
        "GloCE": lambda: centroids(np.zeros_like),
        "Net2Vec": lambda: net2vec(batches, count).calibrated(batches),
        "Net2Vec-16": lambda: sparse_net2vec(batches, trained["Net2Vec"].segmenter).calibrated(batches),
        "NetDissect": lambda: netdissect(batches, count),
    }
    for name, method in track(methods.items(), "Training the methods"):
        start = time.perf_counter()
        segmenter = method()
        segmenter.offsets.cpu()  # waits for a GPU
        earlier = trained["Net2Vec"].seconds if name == "Net2Vec-16" else 0
        trained[name] = Trained(segmenter, time.perf_counter() - start + earlier)
    return trained


def _summaries(
    layer: str,
    samples: pd.DataFrame,
    by: str | None,
    methods: dict[str, Trained],
    overlaps: dict[str, np.ndarray],
) -> Iterator[dict[str, Any]]:
    groups = samples["group"].to_numpy()
    iou = {name: each[:, 0] / each[:, 1] for name, each in overlaps.items()}
    for group, rows in (samples.groupby(by).indices if by else {None: np.arange(len(samples))}).items():
        for name, method in methods.items():
            gain = mean_interval((iou[name] - iou["Net2Vec"])[rows], groups[rows])
            yield {
                "layer": layer,
                **({by: group} if by else {}),
                "method": name,
                "samples": len(rows),
                **dict(
                    zip(
                        ("mean_iou", "low", "high"),
                        share_interval(iou[name][rows], groups[rows]),
                        strict=True,
                    )
                ),
                "set_iou": float(overlaps[name][rows, 0].sum() / overlaps[name][rows, 1].sum()),
                **dict(zip(("gain", "gain_low", "gain_high"), gain, strict=True)),
                "seconds": method.seconds,
            }
