"""How a model must be fed for its score to be its own: at its own input size, with its own normalisation.

Where the model states neither, the usual ones are tried on a few labelled images.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from conceptlens.data.class_lists import ClassList
from conceptlens.data.image_file import ImageFile
from conceptlens.errors import ConceptLensError
from conceptlens.failures import pairing
from conceptlens.failures.own.outputs import Outputs, packed
from conceptlens.failures.truth import Truth
from conceptlens.loce.fitting.stream import batches
from conceptlens.models.network import Network
from conceptlens.models.options import USUAL_NORMALISATIONS
from conceptlens.progress import bar
from conceptlens.stats.indexing import stratified
from conceptlens.store.predictions import Content, OutputHeader

TRIED_IMAGES = {"classification": 64, "segmentation": 8, "detection": 8}
GOOD_ENOUGH = 0.95  # no other way of feeding can be much better than one that agrees this well
MIN_GAIN = 0.02  # over the ways that were tried earlier, which are likelier
MAX_SIDE = 1024  # larger images are hardly ever fed as they are


@dataclass(frozen=True)
class Feeding:
    changes: Mapping[str, Any]  # for `Network.variant`
    notes: tuple[str, ...] = ()


def header_of(network: Network) -> OutputHeader:
    names = [str(name) for name in network.class_names or []]
    named = any(name != str(place) for place, name in enumerate(names))  # else they only count the outputs
    return OutputHeader(network.fingerprint, network.task, names if named else None, network.class_count)


def choose_feeding(network: Network, truth: Truth, classes: ClassList | None, size_given: bool) -> Feeding:
    """The network may be a study's, at a size that nobody chose."""
    base: dict[str, Any] = {"own_size": True} if size_given else {"own_size": True, "size": None}
    with network.variant(**base) as own:
        keeps_size = own.size_guessed and not network.size_guessed
        ways = list(_ways(network, {}, truth) if keeps_size else _ways(own, base, truth))
    if size_given and network.task == "detection":
        note = "The detector saw the images at about {}x{}, as --size says. At its own size it may do better."
        ways = [replace(way, notes=(note.format(*network.size), *way.notes)) for way in ways]
    if len(ways) == 1:
        return ways[0]
    some = _some_images(truth, TRIED_IMAGES[str(network.task)])
    best, to_beat = ways[0], 0.0
    with bar("Trying sizes and normalisations", len(ways)) as advance:
        for way in ways:
            # A model need not run at every size.
            with suppress(ConceptLensError), network.variant(**way.changes) as fed:
                agreement = _agreement(fed, some, classes) if to_beat < GOOD_ENOUGH else 0
                if agreement > to_beat:
                    best, to_beat = way, agreement + MIN_GAIN
            advance(1)
    return best


def _ways(network: Network, base: dict[str, Any], truth: Truth) -> Iterator[Feeding]:
    """The likeliest first."""
    sizes = [base]
    typical = [int(side) for side in truth.images.value_counts(["height", "width"]).index[0]]
    if network.size_guessed and typical != list(network.size) and max(typical) <= MAX_SIDE:
        sizes.append({"size": typical})
    guessed = network.normalisation_guessed
    for size in sizes:
        for name, normalisation in (USUAL_NORMALISATIONS if guessed else {"": {}}).items():
            notes = []
            if guessed:
                notes.append(
                    f"The model does not say how its input is normalised. Of the usual ways, this fits its "
                    f"labels best: {name}. If it was trained otherwise, give --mean and --std."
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


def _agreement(network: Network, truth: Truth, classes: ClassList | None) -> float:
    """From 0 to 1: how many of the labelled objects get their class, and how surely."""
    found = dict(predict(network, truth.images["file"].tolist()))
    if not any(found.values()):
        return 0.0
    outputs = Outputs(truth, header_of(network), found)
    paired = outputs.pairing(classes, asked=False)
    return pairing.agreement(paired, outputs.votes) / len(truth.regions) if paired else 0.0


def predict(network: Network, files: list[ImageFile]) -> Iterator[tuple[Content, bytes]]:
    """The packed outputs. That of an image which cannot be decoded is empty."""
    damaged: list[ImageFile] = []
    for batch, pixels in batches(network, files, lambda file: file, lambda file, _: damaged.append(file)):
        yield from zip(map(content_of, batch), map(packed, network.predict(pixels)), strict=True)
    yield from ((content_of(file), b"") for file in damaged)


def content_of(file: ImageFile) -> Content:
    return file.digest, file.upright
