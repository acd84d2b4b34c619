"""Concepts without masks: discovered in a classifier, or trained from folders of examples."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from conceptlens.api.arguments import model_name
from conceptlens.api.discovered import Discovery
from conceptlens.concepts.cavs import Cavs, fit_cavs
from conceptlens.concepts.describe import describe
from conceptlens.concepts.discovery import run as pipeline
from conceptlens.concepts.discovery.examples import Classes
from conceptlens.concepts.probe_images import FEWEST_IMAGES
from conceptlens.data.images import list_images
from conceptlens.errors import ConceptLensError, unknown
from conceptlens.models.network import open_network
from conceptlens.models.options import ModelOptions
from conceptlens.naming.checkpoint import EncoderUnavailable
from conceptlens.naming.encoder import Encoder
from conceptlens.naming.selection import STRATEGIES, set_size
from conceptlens.naming.vocabulary import Vocabulary, load_words
from conceptlens.progress import note
from conceptlens.report.discovery import write_report
from conceptlens.store import discovery as store

OWN_PROBE_IMAGES = 1000
MOST_CROPS = 32


def discover(
    model: Any,
    folder: Path | str,
    out: Path | str,
    *,
    layer: str,
    classes: Classes = None,
    unlabelled: bool = False,
    counts: Sequence[int] | None = None,
    thresholds: Sequence[float] | None = None,
    closeness: Sequence[float] | None = None,
    separation: Sequence[float] | None = None,
    steps: int | None = None,
    subsets: int | None = None,
    max_images: int | None = None,
    refit: bool = False,
    names: bool = True,
    probe: Path | str | None = None,
    strategy: str = "mean-max",
    crops: int | None = None,
    vocabulary: Vocabulary = None,
    encoder: Encoder | str | None = None,
    overwrite: bool = False,
    seed: int = 0,
    **model_options: Unpack[ModelOptions],
) -> Discovery:
    """Finds, ranks and names the concepts that a classifier uses in a layer. The results go into `out`.

    Called again with the same model, images and settings, it keeps the concepts and only names them anew.

    Args:
        model: An `nn.Module`, or a string such as `timm:resnet50.a1_in1k`.
        folder: Class folders, or unlabelled images, whose labels are then the model's predictions.
        classes: Which logit is which class: a file, a list of names, or a map from folders to logits.
        unlabelled: Do not read the subfolders as classes.
        counts, thresholds, closeness, separation: The values of m, β, λ₁ and λ₂ to try.
        steps, subsets, max_images: Training steps, subsets per image in ConceptSHAP, and images to use.
            By default they follow from the cost of the network after the layer.
        refit: Train a decoder for every subset in ConceptSHAP, as the reference method does.
        probe: A folder of other images to take the crops and names from.
        strategy, vocabulary, encoder: As in `describe`. `crops` is its `count`.
        overwrite: Replace concepts that were discovered with another model, other images or other settings.
    """
    out = Path(out)
    lists = {"count": counts, "threshold": thresholds, "closeness": closeness, "separation": separation}
    search = {
        name: np.array(values, float).ravel().tolist() for name, values in lists.items() if values is not None
    }
    options = pipeline.Options(search, steps, subsets, max_images, refit, unlabelled, seed)
    store.check_target(out, None, overwrite)
    # Naming comes last, so its arguments are checked before the long work.
    images = None if probe is None else list_images(probe)
    words = load_words(vocabulary)
    if strategy not in STRATEGIES:
        raise unknown("strategy", strategy, STRATEGIES)
    if images is not None and len(images) < FEWEST_IMAGES:
        raise ConceptLensError(f"{probe} holds {len(images)} images. --probe needs at least {FEWEST_IMAGES}.")

    with open_network(model, native_size=True, **model_options) as network:
        job = pipeline.prepare(network, layer, Path(folder), classes, options)
        store.check_target(out, job.key, overwrite)
        if earlier := store.finished(out, job.key):
            note(f"{out} already holds these concepts.")
        record, vectors = earlier or pipeline.discover(job, model_name(model))
        store.write(out, record, vectors, overwrite)

        images = images or [path for _, path in job.files[:OWN_PROBE_IMAGES]]
        count = crops or min(set_size(len(images)), MOST_CROPS)
        named = partial(describe, network, layer, images, vectors, strategy=strategy, count=count, seed=seed)
        missing = None
        try:
            descriptions = named(vocabulary=words, encoder=encoder, words=names)
        except EncoderUnavailable as error:
            note(missing := f"The concepts have no names. {error}")
            descriptions = named(words=False)

    record = replace(record, descriptions=[each.record() for each in descriptions])
    store.write(out, record, vectors, overwrite)
    write_report(record, descriptions, out / store.REPORT, missing)
    return Discovery(out)


def cavs(
    model: Any,
    folder: Path | str,
    out: Path | str | None = None,
    *,
    layer: str,
    negatives: Path | str | None = None,
    seed: int = 0,
    **model_options: Unpack[ModelOptions],
) -> Cavs:
    """Trains one CAV for each subfolder of example images, in the order of their names.

    Args:
        folder: A subfolder for each concept or class, or, with `negatives`, the images of one concept.
        out: A `.npy` file for the vectors, as `describe` reads it.
        negatives: Images that show none of the concepts. By default each is set against the others.
    """
    if out is not None and (Path(out).suffix != ".npy" or Path(out).is_dir()):
        raise ConceptLensError(f"--out takes the name of a .npy file, such as cavs.npy, not {out}.")
    with open_network(model, native_size=True, **model_options) as network:
        found = fit_cavs(network, layer, Path(folder), None if negatives is None else Path(negatives), seed)
    if out is not None:
        Path(out).parent.mkdir(parents=True, exist_ok=True)
        store.save_vectors(Path(out), found.vectors)
    return found
