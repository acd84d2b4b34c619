"""Words for CAVs and channels."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from conceptlens.concepts import describe as pipeline
from conceptlens.concepts.probe_images import Images
from conceptlens.errors import ConceptLensError
from conceptlens.models.fields import receptive_field
from conceptlens.models.network import open_network
from conceptlens.models.options import ModelOptions
from conceptlens.naming.encoder import Encoder
from conceptlens.naming.vocabulary import Vocabulary
from conceptlens.report.descriptions import Descriptions


def describe(
    model: Any,
    images: Images,
    *,
    layer: str,
    vectors: ArrayLike | Path | str | None = None,
    channels: bool = False,
    only: Sequence[int] | None = None,
    strategy: str = "mean-max",
    vocabulary: Vocabulary = None,
    extra_words: Iterable[str] = (),
    encoder: Encoder | str | None = None,
    top: int = 5,
    count: int | None = None,
    prior: str = "random",
    seed: int = 0,
    **model_options: Unpack[ModelOptions],
) -> Descriptions:
    """Names directions in a layer from the probe images that they respond to most.

    Args:
        model: An `nn.Module`, or a string such as `timm:resnet50.a1_in1k`.
        images: A folder of probe images, or a list of files.
        vectors: CAVs on the layer's raw activations, as the rows of an array or of a `.npy` file.
        channels: Describe the layer's channels instead.
        only: The numbers of the vectors or channels to describe. By default all.
        strategy: `mean` takes whole images, `max` each image's best field, and `mean-max` the best field of
            the images with the highest mean.
        vocabulary: A list of words, or a file with one a line. `extra_words` are added to it.
        encoder: A CLIP or SigLIP model: a Hugging Face repository or a folder.
        top: How many words to list.
        count: How many crops to describe. By default 100, or a tenth of fewer than 1,000 images.
        prior: `random` compares with random crops. `published` compares the vectors with each other.
    """
    if channels == (vectors is not None):
        raise ConceptLensError("Give either --vectors FILE.npy or --channels.")
    given = None if vectors is None else _read_vectors(vectors)
    with open_network(model, **model_options) as network:
        rows = np.eye(network.layer(layer).channels, dtype=np.float32) if given is None else given
        kind = "channel" if channels else "vector"
        numbers = list(range(len(rows))) if only is None else list(dict.fromkeys(only))
        if outside := [number for number in numbers if number not in range(len(rows))]:
            raise ConceptLensError(f"There is no {kind} {outside[0]}: they run from 0 to {len(rows) - 1}.")
        found = pipeline.describe(
            network,
            layer,
            images,
            None if channels and only is None else rows[numbers],
            strategy=strategy,
            vocabulary=vocabulary,
            extra_words=extra_words,
            encoder=encoder,
            top=top,
            count=count,
            prior=prior,
            seed=seed,
        )
        crop = "the whole image" if strategy == "mean" else receptive_field(network, layer)
    facts = [f"layer {layer}", f"strategy {strategy}", f"{len(found[0].crops)} crops each: {crop}"]
    return Descriptions(found, kind, numbers, facts)


def _read_vectors(vectors: Any) -> np.ndarray:
    source = "The vectors"
    try:
        if isinstance(vectors, Path | str):
            source, vectors = str(vectors), np.lib.format.open_memmap(vectors, mode="r")
        elif hasattr(vectors, "detach"):
            vectors = vectors.detach().cpu().double()
        return np.atleast_2d(np.array(list(vectors)).astype(np.float64, casting="same_kind"))
    except (ValueError, TypeError) as error:
        raise ConceptLensError(
            f"{source}: expected one array of numbers with a row for each vector, as `numpy.save` writes it "
            f"({error})."
        ) from None
