"""Ordered sets of crops → descriptions."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from conceptlens.naming.crops import Crop
from conceptlens.naming.encoder import Encoder
from conceptlens.naming.softwpmi import (
    RandomSets,
    best_words,
    common_word,
    log_likelihood,
    log_prior,
    word_probabilities,
)
from conceptlens.naming.vocabulary import Words
from conceptlens.naming.word_test import best_tested_word
from conceptlens.stats.significance import ANSWER

PRIORS = ("random", "published")
NO_NAME = "no reliable name"


@dataclass(frozen=True)
class ProbeCrops:
    sets: list[list[Crop]]  # one for each CAV, strongest crop first
    pool: list[Crop]  # random crops of the same kind
    silent: list[bool]  # for each CAV, whether it prefers no image to another
    seed: int = 0


@dataclass(frozen=True)
class Description:
    """What one CAV responds to: the crops, and the words that came from them unless none were asked for."""

    crops: list[Crop] = field(repr=False)  # strongest first
    common: str | None = None  # the name. None where random crops are described as well
    top: list[str] = field(default_factory=list)  # best first
    scores: list[float] = field(default_factory=list)  # the SoftWPMI of `top`
    p_value: float | None = None  # of the top word against random sets' top words; at least 1/65
    measured: str | None = None  # the measurement behind `common`, where that is a trait and no word fitted
    published: str | None = None  # the paper's common description of the same crops

    @property
    def title(self) -> str:
        return self.common or (NO_NAME if self.top else "not named")

    def record(self, crops: int = 10) -> dict[str, Any]:
        """The same in JSON's types, with the first few crops."""
        return {
            "common": self.common,
            "published": self.published,
            "top": self.top,
            "scores": self.scores,
            "p_value": self.p_value,
            "measured": self.measured,
            "crops": [{"image": str(crop.path), "box": list(crop.box)} for crop in self.crops[:crops]],
        }


def describe_crops(
    probed: ProbeCrops, words: Words, encoder: Encoder, *, top: int = 5, prior: str = "random"
) -> list[Description]:
    """Whether a name is reliable is judged against random sets under either prior.

    The name is the word that tests best, or with the published prior the paper's common description.
    """
    crops = list(dict.fromkeys(crop for each in [probed.pool, *probed.sets] for crop in each))
    embeddings = dict(zip(crops, encoder.crops(crops), strict=True))

    def probabilities(each: Sequence[Crop]) -> np.ndarray:
        return word_probabilities(np.array([embeddings[crop] for crop in each]), words.embeddings)

    pool = probabilities(probed.pool)
    chance = {size: RandomSets(pool, size, probed.seed) for size in set(map(len, probed.sets))}
    likelihoods, p_values = [], []
    for each, silent in zip(map(probabilities, probed.sets), probed.silent, strict=True):
        likelihoods.append(log_likelihood(each))
        p_values.append(1.0 if silent else chance[len(each)].p_value(each, likelihoods[-1]))
    baselines = [chance[len(each)].prior for each in probed.sets]
    if prior == "published":
        baselines = [log_prior(np.array(likelihoods))] * len(likelihoods)
    found = [
        _description(each, likelihood - baseline, p_value, words, top)
        for each, likelihood, baseline, p_value in zip(
            probed.sets, likelihoods, baselines, p_values, strict=True
        )
    ]
    if prior == "published":
        return found

    def tested(each: Description) -> Description:
        word = best_tested_word(np.log(probabilities(each.crops)), np.log(pool))
        return replace(each, common=words.texts[word])

    return [tested(each) if each.common else each for each in found]


def _description(
    crops: list[Crop], scores: np.ndarray, p_value: float, words: Words, top: int
) -> Description:
    common = common_word(scores, words.embeddings) if p_value <= ANSWER else None
    best = best_words(scores, top)
    name = None if common is None else words.texts[common]
    texts = [words.texts[word] for word in best]
    return Description(crops, name, texts, scores[best].tolist(), p_value, published=name)
