"""Names CAVs or channels from the probe images that they respond to most."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from conceptlens.errors import ConceptLensError, unknown
from conceptlens.models.network import Network
from conceptlens.naming.description import PRIORS, Description, describe_evidence
from conceptlens.naming.encoder import Encoder
from conceptlens.naming.vocabulary import Vocabulary, load_words
from conceptlens.pipeline.directions.probe import Images, find_evidence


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
    return describe_evidence(probe(), candidates, encoder, top=top, prior=prior)
