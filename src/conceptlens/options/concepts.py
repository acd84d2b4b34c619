"""The options of `describe` and `discover`."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated

from conceptlens.options.declare import Flag, split_names, split_numbers, split_whole_numbers
from conceptlens.options.model import ModelOptions
from conceptlens.options.pixels import PixelOptions
from conceptlens.options.report import NAMES, EncoderName, Overwrite, VocabularyFile

SEARCH = "Search"
Numbers = Sequence[float] | float | None


class WordOptions(PixelOptions, total=False):
    """How probe images are read, how crops are chosen for a vector, and words for the crops."""

    strategy: Annotated[
        str | None, Flag("How crops are chosen: peak (default), mean, max or mean-max.", NAMES)
    ]
    vocabulary: VocabularyFile
    encoder: EncoderName
    seed: Annotated[int | None, Flag("Seeds every random choice. Default: 0.")]


class DescriptionOptions(WordOptions, total=False):
    extra_words: Annotated[
        Iterable[str] | None, Flag("Words to add to the vocabulary, as a,b.", NAMES, split_names)
    ]
    top: Annotated[int | None, Flag("How many words to list. Default: 5.", NAMES)]
    count: Annotated[
        int | None,
        Flag("The most crops for each vector. Default: a tenth of the images, at most 100.", NAMES),
    ]
    prior: Annotated[str | None, Flag("random (default), or published: against the other vectors.", NAMES)]


class CavOptions(PixelOptions, ModelOptions, total=False):
    pass


class DescribeOptions(DescriptionOptions, ModelOptions, total=False):
    channels: Annotated[bool | None, Flag("Describe the layer's channels.")]
    only: Annotated[
        Sequence[int] | None, Flag("Only these vectors or channels, as 3,17.", parse=split_whole_numbers)
    ]


class DiscoverOptions(WordOptions, ModelOptions, total=False):
    method: Annotated[
        str | None,
        Flag("paper (default), for classifiers; or dictionary, which is quick and takes any model."),
    ]
    classes: Annotated[
        Path | str | Sequence[str] | Mapping[str, int] | None,
        Flag('Which logit is which: one name a line, or JSON such as {"cat": 3}.'),
    ]
    unlabelled: Annotated[bool | None, Flag("The subfolders are no classes.")]
    overwrite: Overwrite

    counts: Annotated[Numbers, Flag("Numbers of concepts to try, as 10,20.", SEARCH, split_numbers)]
    thresholds: Annotated[Numbers, Flag("Cosine thresholds β to try.", SEARCH, split_numbers)]
    closeness: Annotated[
        Numbers, Flag("Weights λ₁ to try: they pull concepts to real patches.", SEARCH, split_numbers)
    ]
    separation: Annotated[
        Numbers, Flag("Weights λ₂ to try: they push concepts apart.", SEARCH, split_numbers)
    ]
    steps: Annotated[int | None, Flag("Training steps. Default: 40 to 300, by their cost.", SEARCH)]
    subsets: Annotated[int | None, Flag("Subsets per image in ConceptSHAP. Default: up to 1024.", SEARCH)]
    max_images: Annotated[int | None, Flag("Images to use. Default: up to 5000, by their cost.", SEARCH)]
    refit: Annotated[bool | None, Flag("Train a decoder for every subset in ConceptSHAP. Slow.", SEARCH)]

    names: Annotated[
        bool | None, Flag("Name the concepts. Default: yes.", NAMES, names=("--names/--no-names",))
    ]
    probe: Annotated[Path | str | None, Flag("Other images to name the concepts from.", NAMES)]
    crops: Annotated[int | None, Flag("Crops to name a concept from. Default: up to 32.", NAMES)]
