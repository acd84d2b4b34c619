"""Names CAVs or channels from the probe images that they respond to most."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from conceptlens.concepts.probe_images import Images, find_evidence
from conceptlens.errors import ConceptLensError, unknown
from conceptlens.models.network import Network
from conceptlens.naming.colours import crop_colours
from conceptlens.naming.description import PRIORS, Description, Evidence, describe_evidence
from conceptlens.naming.encoder import Encoder
from conceptlens.naming.traits import differences
from conceptlens.naming.vocabulary import Vocabulary, Words, load_words


def describe(
    network: Network,
    layer: str,
    images: Images,
    vectors: np.ndarray | None,
    *,
    strategy: str = "mean-max",
    vocabulary: Vocabulary = None,
    extra_words: Iterable[str] = (),
    encoder: Encoder | str | None = None,
    top: int = 5,
    count: int | None = None,
    prior: str = "random",
    seed: int = 0,
    words: bool = True,
) -> list[Description]:
    """A description of each row of `vectors`, or of each channel if that is None.

    With `words=False` the descriptions hold only their crops, and no encoder is needed. With words, a missing
    encoder raises `EncoderUnavailable` before any image is read.
    """
    if prior not in PRIORS:
        raise unknown("prior", prior, PRIORS)
    if top < 1 or (count is not None and count < 1):
        raise ConceptLensError(f"top and count must be at least 1, not {top} and {count}.")
    probe = partial(find_evidence, network, layer, images, vectors, strategy=strategy, count=count, seed=seed)
    if not words:
        return [Description(crops) for crops in probe().sets]
    encoder = encoder if isinstance(encoder, Encoder) else Encoder(encoder, device=str(network.device))
    candidates = encoder.words(load_words(vocabulary, extra_words))
    return named(probe(), candidates, encoder, top=top, prior=prior)


def named(
    evidence: Evidence, words: Words, encoder: Encoder, *, top: int = 5, prior: str = "random"
) -> list[Description]:
    """Where no word is reliable, brightness or a hue can give the name, if the vocabulary has that word.

    Early layers respond to little else, and an encoder rather names what such a crop happens to show.
    """
    usual, known = cache(lambda: crop_colours(evidence.pool)), {text.lower() for text in words.texts}

    def with_trait(description: Description, silent: bool) -> Description:
        if description.common is None and not silent:
            for trait in differences(crop_colours(description.crops), usual()):
                if trait.label in known:
                    return replace(description, common=trait.label, measured=trait.text)
        return description

    found = describe_evidence(evidence, words, encoder, top=top, prior=prior)
    return found if prior == "published" else list(map(with_trait, found, evidence.silent))
