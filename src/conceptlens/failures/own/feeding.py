"""How a model must be fed for its score to be its own: at its own input size, with its own normalisation.

Where the model states neither, the usual ones are tried on a few labelled images.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from conceptlens.data.class_lists import ClassList
from conceptlens.data.dataset import Unusable
from conceptlens.data.image_file import ImageFile
from conceptlens.errors import ConceptLensError
from conceptlens.failures import pairing
from conceptlens.failures.own.outputs import Outputs, as_arrays
from conceptlens.failures.truth import Truth
from conceptlens.loce.fitting.stream import Loader
from conceptlens.models.network import Network
from conceptlens.models.options import USUAL_NORMALISATIONS
from conceptlens.progress import track
from conceptlens.stats.indexing import stratified
from conceptlens.stats.intervals import p_positive
from conceptlens.stats.significance import ANSWER, significant
from conceptlens.store.folder import Arrays
from conceptlens.store.predictions import OutputHeader

TRIED_IMAGES = {"classification": 64, "segmentation": 8, "detection": 8}
GOOD_ENOUGH = 0.95  # no other way of feeding can be much better than one that agrees this well
MIN_GAIN = 0.02  # over the ways that were tried earlier, which are likelier
IMAGENET_CLASSES = 1000
MAX_SIDE = 1024  # larger images are hardly ever fed as they are


@dataclass(frozen=True)
class Feeding:
    changes: Mapping[str, Any]  # for `Network.variant`
    notes: tuple[str, ...] = ()


def header_of(
    network: Network, concepts: Collection[str], earlier: OutputHeader | None = None
) -> OutputHeader:
    """With the classes as the model names them now, which changes no weight, and what was decided earlier."""
    names = [str(name) for name in network.class_names or []]
    if network.class_count == IMAGENET_CLASSES and concepts and all(map(pairing.SYNSET.fullmatch, concepts)):
        from timm.data import ImageNetInfo

        names = ImageNetInfo().label_names()
    named = any(name != str(place) for place, name in enumerate(names))  # else they only count the outputs
    header = earlier or OutputHeader(None)
    return replace(
        header, task=network.task, class_names=names if named else None, class_count=network.class_count
    )


def choose_feeding(
    network: Network, truth: Truth, classes: ClassList | None, header: OutputHeader
) -> Feeding:
    """The network may be a finished study's, at a size that nobody chose."""
    base = header.size_changes
    with network.variant(**base) if base else nullcontext(network) as own:
        keeps_size = own.size_guessed and not network.size_guessed
        ways = list(_ways(network, {}, truth) if keeps_size else _ways(own, base, truth))
        notes = tuple(_size_notes(network if keeps_size else own, header))
    ways = [replace(way, notes=(*notes, *way.notes)) for way in ways]
    if len(ways) == 1:
        return ways[0]
    some = _some_images(truth, TRIED_IMAGES[str(network.task)])
    # If no way fits, the outputs are hardly predictions of these labels, and the usual size stays.
    best, its_agreement = next(way for way in ways if not way.changes.get("size")), np.zeros(len(some.images))
    for way in track(ways, "Trying sizes and normalisations"):
        if its_agreement.mean() < GOOD_ENOUGH:
            # A model need not run at every size.
            with suppress(ConceptLensError), network.variant(**way.changes) as fed:
                agreement = _agreement(fed, some, classes, header)
                if _clear_gain(agreement, its_agreement):
                    best, its_agreement = way, agreement
    return best


def _clear_gain(agreement: np.ndarray, earlier: np.ndarray) -> bool:
    """Chance must not decide, or two checkpoints of one model would be fed differently."""
    if not earlier.any():
        return bool(agreement.any())
    gain = agreement - earlier
    return bool(gain.mean() > MIN_GAIN and significant(p_positive(gain), ANSWER))


def _ways(network: Network, base: dict[str, Any], truth: Truth) -> Iterator[Feeding]:
    """The likeliest first."""
    sizes = [base]
    typical = [int(side) for side in truth.images.value_counts(["height", "width"]).index[0]]
    if (
        network.size_guessed
        and list(network.input_size((typical[0], typical[1]))) != typical
        and max(typical) <= MAX_SIDE
    ):
        sizes.insert(0, {"size": typical})
    guessed = network.normalisation_guessed
    for size in sizes:
        for name, normalisation in (USUAL_NORMALISATIONS if guessed else {"": {}}).items():
            notes = []
            if guessed:
                notes.append(
                    f"The model does not say how its input is normalised. Of the usual ways, none fits the "
                    f"labels better than this one, which is used: {name}. --mean and --std choose another."
                )
            if network.size_guessed:
                height, width = size.get("size") or network.size
                notes.append(
                    f"The model does not say at what size it was trained, and is judged at {height}x{width}. "
                    "If that is not its size, give --size."
                )
            # ImageNet's is the default, and the study's options should not differ from those of a plain fit.
            default = name == next(iter(USUAL_NORMALISATIONS))
            yield Feeding({**size, **({} if default else normalisation)}, tuple(notes))


def _some_images(truth: Truth, count: int) -> Truth:
    labelled = truth.regions.drop_duplicates("image")
    chosen = stratified(pd.factorize(labelled["concept"])[0], count, seed=0)
    return truth.within(frozenset(labelled["image"].to_numpy()[chosen]))


def _size_notes(network: Network, header: OutputHeader) -> Iterator[str]:
    if header.size_given and network.task == "detection":
        height, width = network.size
        yield f"The detector saw the images at about {height}x{width}, as --size says. That affects its AP."
    if network.task == "classification" and not network.normalisation_guessed:
        yield (
            "The model saw each image whole. If your pipeline crops images, its score can differ by a few "
            "points: give its predictions with --predictions."
        )


def _agreement(network: Network, truth: Truth, classes: ClassList | None, header: OutputHeader) -> np.ndarray:
    """For each image, from 0 to 1: how many of its objects get their class, and how surely."""
    found = dict(predict(network, truth.images["file"], header, lambda file, error: None))
    readable = truth.images.loc[[file in found for file in truth.images["file"]], "image"]
    outputs = Outputs(truth.within(frozenset(readable)), header, found.get)
    if not found or (paired := outputs.pairing(classes, asked=False)) is None:
        return np.zeros(len(truth.images))
    shares = pairing.agreement(paired, outputs.votes) / truth.regions["image"].value_counts()
    return shares.reindex(truth.images["image"]).astype(float).fillna(0).to_numpy()


def predict(
    network: Network,
    files: Iterable[ImageFile],
    header: OutputHeader,
    skip: Callable[[ImageFile, Unusable], None] | None = None,
) -> Iterator[tuple[ImageFile, Arrays]]:
    loader = Loader(network, header.keep_shape)
    for batch, pixels in loader.batches(sorted(files, key=loader.size_of), lambda file: file, skip):
        yield from zip(batch, map(as_arrays, network.predict(pixels)), strict=True)
