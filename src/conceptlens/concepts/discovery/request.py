"""Turns a user's model, images and options into a folder of discovered and described concepts."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from conceptlens.concepts.describe import describe
from conceptlens.concepts.discovery.by_dictionary import (
    DictionaryJob,
    concept_count,
    discover_dictionary,
    prepare_dictionary,
)
from conceptlens.concepts.discovery.run import DiscoveryJob, DiscoverySettings, discover, prepare
from conceptlens.concepts.probe_images import FEWEST_IMAGES, check_crop_count
from conceptlens.concepts.probe_set import distinct_files
from conceptlens.data.dataset import Tally
from conceptlens.data.images import list_images
from conceptlens.errors import ConceptLensError, unknown
from conceptlens.models.network import open_network
from conceptlens.naming.checkpoint import EncoderUnavailable
from conceptlens.naming.description import Description
from conceptlens.naming.selection import DEFAULT_STRATEGY, STRATEGIES, set_size
from conceptlens.naming.vocabulary import load_words
from conceptlens.options.concepts import DescriptionOptions, DiscoverOptions
from conceptlens.options.declare import pick
from conceptlens.options.model import ModelOptions
from conceptlens.options.pixels import PixelOptions
from conceptlens.progress import note
from conceptlens.store import discovery as store
from conceptlens.store.manifest import model_name

OWN_PROBE_IMAGES = 1000
MOST_CROPS = 32


@dataclass(frozen=True)
class Discovered:
    record: store.AnyRecord
    descriptions: list[Description]
    names_missing: str | None  # why the concepts have no words


def discover_into(out: Path, model: Any, folder: Path, layer: Any, options: DiscoverOptions) -> Discovered:
    """Naming comes last, so its options are checked before the long search."""
    if (method := options.get("method") or store.PAPER) not in (store.PAPER, store.DICTIONARY):
        raise unknown("method", method, (store.PAPER, store.DICTIONARY))
    if method == store.DICTIONARY:
        concept_count(options)
    settings, overwrite = _settings(options), bool(options.get("overwrite"))
    store.check_target(out, None, overwrite)
    wording = _description_options(options)
    images = _probe_images(options.get("probe"))

    with open_network(model, native_size=True, **pick(options, ModelOptions)) as network:
        layer = network.layer_name(layer)
        job: DictionaryJob | DiscoveryJob
        if method == store.DICTIONARY:
            job = prepare_dictionary(network, layer, folder, options)
        else:
            job = prepare(
                network, layer, folder, options.get("classes"), settings, pick(options, PixelOptions)
            )
        store.check_target(out, job.key, overwrite)
        images = images or [path for _, path in job.files[:OWN_PROBE_IMAGES]]
        if crops := options.get("crops"):
            check_crop_count(crops, len(distinct_files(images, Tally())))
        wording["count"] = crops or min(set_size(len(images)), MOST_CROPS)

        if earlier := store.finished(out, job.key):
            note(f"{out} already holds these concepts.")
        record, vectors = earlier or _run(job, model_name(model))
        store.write(out, record, vectors, overwrite)

        missing = None
        try:
            descriptions = describe(
                network, layer, images, vectors, wording, options.get("names") is not False
            )
        except EncoderUnavailable as error:
            missing = f"The concepts have no names. {error}"
            note(missing)
            descriptions = describe(network, layer, images, vectors, wording, words=False)

    record = replace(record, descriptions=[each.record() for each in descriptions])
    store.write(out, record, vectors, overwrite)
    return Discovered(record, descriptions, missing)


def _run(job: DictionaryJob | DiscoveryJob, name: str) -> tuple[store.AnyRecord, np.ndarray]:
    return discover_dictionary(job, name) if isinstance(job, DictionaryJob) else discover(job, name)


def _settings(options: DiscoverOptions) -> DiscoverySettings:
    to_try = {
        "count": options.get("counts"),
        "threshold": options.get("thresholds"),
        "closeness": options.get("closeness"),
        "separation": options.get("separation"),
    }
    return DiscoverySettings(
        search={
            name: np.array(each, float).ravel().tolist() for name, each in to_try.items() if each is not None
        },
        steps=options.get("steps"),
        subsets=options.get("subsets"),
        max_images=options.get("max_images"),
        refit=bool(options.get("refit")),
        unlabelled=bool(options.get("unlabelled")),
        seed=options.get("seed") or 0,
    )


def _description_options(options: DiscoverOptions) -> DescriptionOptions:
    if (strategy := options.get("strategy") or DEFAULT_STRATEGY) not in STRATEGIES:
        raise unknown("strategy", strategy, STRATEGIES)
    if (crops := options.get("crops")) is not None and crops < 1:
        raise ConceptLensError(f"--crops must be at least 1, not {crops}.")
    return {**pick(options, DescriptionOptions), "vocabulary": load_words(options.get("vocabulary"))}


def _probe_images(folder: Path | str | None) -> list[Path] | None:
    images = None if folder is None else list_images(folder)
    if images is not None and len(images) < FEWEST_IMAGES:
        raise ConceptLensError(
            f"{folder} holds {len(images)} images. --probe needs at least {FEWEST_IMAGES}."
        )
    return images
