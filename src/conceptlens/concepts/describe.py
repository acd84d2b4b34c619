"""Names CAVs or channels from the probe images that they respond to most."""

from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from conceptlens.concepts.probe_images import find_crops
from conceptlens.concepts.probe_set import Images
from conceptlens.concepts.vectors import ConceptVectors
from conceptlens.errors import ConceptLensError, unknown
from conceptlens.models.fields import receptive_field
from conceptlens.models.network import Network, open_network
from conceptlens.naming.colours import crop_colours
from conceptlens.naming.description import PRIORS, Description, ProbeCrops, describe_crops
from conceptlens.naming.encoder import Encoder, as_encoder
from conceptlens.naming.selection import DEFAULT_STRATEGY
from conceptlens.naming.traits import differences
from conceptlens.naming.vocabulary import Words, load_words
from conceptlens.options.concepts import DescribeOptions, DescriptionOptions
from conceptlens.options.declare import pick
from conceptlens.options.model import ModelOptions


@dataclass(frozen=True)
class Described:
    descriptions: list[Description]
    kind: str  # "vector" or "channel"
    numbers: list[int]  # of the vectors or channels
    facts: list[str]  # how the crops were taken
    names: list[str] | None = None  # what the vectors were called before


def describe_in_model(
    model: Any, images: Images, layer: Any, vectors: Any, options: DescribeOptions
) -> Described:
    """Opens the model and describes `vectors`, or the layer's channels, as `conceptlens.describe` does."""
    if bool(options.get("channels")) == (vectors is not None):
        raise ConceptLensError("Give either --vectors or --channels.")
    known = vectors if isinstance(vectors, ConceptVectors) else None
    if layer is None and known is None:
        raise ConceptLensError("Name the layer with --layer. `conceptlens layers` lists them.")
    given = None if vectors is None else _read_vectors(vectors)
    # Concept vectors bring the input size and the preprocessing that they were made with.
    made_with: Any = known.model.options_for(model) if known is not None else {}
    with open_network(model, **made_with | pick(options, ModelOptions)) as network:
        layer = network.layer_name(known.layer if layer is None and known is not None else layer)
        if known is not None:
            known.check(network, layer)
        rows = np.eye(network.layer(layer).channels, dtype=np.float32) if given is None else given
        kind, only = "channel" if given is None else "vector", options.get("only")
        numbers = list(range(len(rows))) if only is None else list(dict.fromkeys(map(int, only)))
        if outside := [number for number in numbers if number not in range(len(rows))]:
            raise ConceptLensError(f"There is no {kind} {outside[0]}: they run from 0 to {len(rows) - 1}.")
        chosen = None if given is None and only is None else rows[numbers]
        found = describe(network, layer, images, chosen, pick(options, DescriptionOptions))
        strategy = options.get("strategy") or DEFAULT_STRATEGY
        crop = "the whole image" if strategy == "mean" else receptive_field(network, layer)
    most = max(len(each.crops) for each in found)
    facts = [f"layer {layer}", f"strategy {strategy}", f"up to {most} crops each: {crop}"]
    return Described(
        found, kind, numbers, facts, None if known is None else [known.names[n] for n in numbers]
    )


def _read_vectors(vectors: Any) -> np.ndarray:
    source = "The vectors"
    try:
        if isinstance(vectors, Path | str):
            source, vectors = str(vectors), np.lib.format.open_memmap(vectors, mode="r")
        elif hasattr(vectors, "detach"):
            vectors = vectors.detach().cpu().double()
        elif not hasattr(vectors, "__array__"):
            vectors = list(vectors)
        return np.atleast_2d(np.array(vectors).astype(np.float64, casting="same_kind"))
    except (ValueError, TypeError) as error:
        raise ConceptLensError(
            f"{source}: expected one array of numbers with a row for each vector, as `numpy.save` writes it "
            f"({error})."
        ) from None


def describe(
    network: Network,
    layer: str,
    images: Images,
    vectors: np.ndarray | None,
    options: DescriptionOptions,
    words: bool = True,
) -> list[Description]:
    """A description of each row of `vectors`, or of each channel if that is None.

    With `words=False` the descriptions hold only their crops, and no encoder is needed. With words, a missing
    encoder raises `EncoderUnavailable` before any image is read.
    """
    prior, top, count = options.get("prior") or "random", options.get("top"), options.get("count")
    if prior not in PRIORS:
        raise unknown("prior", prior, PRIORS)
    for name, value in (("top", top), ("count", count)):
        if value is not None and value < 1:
            raise ConceptLensError(f"--{name} must be at least 1, not {value}.")
    strategy, seed = options.get("strategy") or DEFAULT_STRATEGY, options.get("seed") or 0
    probe = partial(
        find_crops,
        network,
        layer,
        images,
        vectors,
        strategy=strategy,
        count=count,
        seed=seed,
        reading=options,
    )
    if not words:
        return [Description(crops) for crops in probe().sets]
    encoder = as_encoder(options.get("encoder"), network.device)
    candidates = encoder.words(load_words(options.get("vocabulary"), options.get("extra_words") or ()))
    return named(probe(), candidates, encoder, top=top or 5, prior=prior)


def named(
    probed: ProbeCrops, words: Words, encoder: Encoder, *, top: int = 5, prior: str = "random"
) -> list[Description]:
    """Where no word is reliable, brightness or a hue can give the name, if the vocabulary has that word.

    Early layers respond to little else, and an encoder rather names what such a crop happens to show.
    """
    usual, known = cache(lambda: crop_colours(probed.pool)), {text.lower() for text in words.texts}

    def with_trait(description: Description, silent: bool) -> Description:
        if description.common is None and not silent:
            for trait in differences(crop_colours(description.crops), usual()):
                if trait.label in known:
                    return replace(description, common=trait.label, measured=trait.text)
        return description

    found = describe_crops(probed, words, encoder, top=top, prior=prior)
    return found if prior == "published" else list(map(with_trait, found, probed.silent))
