"""The words that set a few crops apart from others.

With z(x, t) the cosine of crop x and word t, standardised over the vocabulary:

    fit(x, t) = max(z(x, t) − 1.5, 0)           score(t) = the members' mean fit − the others'

A word thus counts only on crops that it describes. Plain differences of cosines favour words that merely fit
the members less badly: office chairs come out as "jet engine".
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from conceptlens.naming.softwpmi import best_words
from conceptlens.naming.vocabulary import Words
from conceptlens.stats.significance import ANSWER

FITS_FROM = 1.5
ALWAYS_FIT = 10  # in a short vocabulary, a crop's best ten words fit it, or the better half
SHUFFLES = 999
SLIGHT = 0.6  # a lower score is a real difference between look-alikes, which no word states
CONTENDERS, CLOSE = 8, 0.6  # the name is one of this many best words, with this share of the best score
SYNONYM = 0.9  # the cosine of two words, about the vocabulary's mean


@dataclass(frozen=True)
class Contrast:
    words: list[tuple[str, float]]  # with their scores, the name first; empty if no word favours the members
    p_value: float  # how often shuffled groups give any word as high a score
    auc: float  # how often a word that was chosen without a member and another crop ranks the two rightly
    order: np.ndarray  # the members, those that the name fits best first

    @property
    def name(self) -> str | None:
        reliable = self.p_value <= ANSWER and max(score for _, score in self.words) >= SLIGHT
        return self.words[0][0] if reliable else None


def contrast(parts: Sequence[np.ndarray], others: np.ndarray, words: Words, seed: int = 0) -> Contrast:
    """`parts` holds the members' embeddings. Where it holds several sets, a word gets its lowest score."""
    sizes = [len(each) for each in (*parts, others)]
    count = sum(sizes[:-1])
    z = np.concatenate([*parts, others]) @ words.embeddings.T
    z = (z - z.mean(1, keepdims=True)) / (z.std(1, keepdims=True) + 1e-12)
    fit = (z - np.minimum(FITS_FROM, np.sort(z)[:, [-1 - min(ALWAYS_FIT, z.shape[1] // 2)]])).clip(0)

    groups = np.repeat(np.arange(len(sizes)), sizes)
    scores = _scores(groups[None], fit)[0]
    best = best_words(scores, CONTENDERS)
    if scores[best[0]] <= 1e-9:
        return Contrast([], 1.0, 0.5, np.arange(count))
    # Of the words that separate about equally well, the truest: "washbasin" before "bidet".
    close = best[scores[best] >= CLOSE * scores[best[0]]]
    ranked = [*close[np.argsort(-z[:count, close].mean(0))], *best[len(close) :]]

    shuffled = np.random.default_rng(seed).permuted(np.tile(groups, (SHUFFLES, 1)), axis=1)
    used = fit[:, fit.any(0)].astype(np.float32)
    tops = np.concatenate([_scores(block, used).max(1) for block in np.array_split(shuffled, 10)])
    return Contrast(
        words=[(words.texts[word], float(scores[word])) for word in ranked if scores[word] > 0],
        p_value=float(1 + (tops >= scores[best[0]] - 1e-5).sum()) / (1 + SHUFFLES),
        auc=_held_out_auc(fit[:count], fit[count:], z),
        order=np.argsort(-z[:count, ranked[0]], kind="stable"),
    )


def _scores(groups: np.ndarray, fit: np.ndarray) -> np.ndarray:
    """For each line of group numbers, in which the highest marks the others, every word's score."""
    inside = [(groups == number).astype(fit.dtype) for number in range(groups.max() + 1)]
    *parts, others = (each @ fit / each.sum(1, keepdims=True) for each in inside)
    return np.minimum.reduce(parts) - others


def _held_out_auc(members: np.ndarray, others: np.ndarray, z: np.ndarray) -> float:
    """Needs two crops on either side."""
    without_member, without_other = ((each.sum(0) - each) / (len(each) - 1) for each in (members, others))
    wins = []
    for member, rest in enumerate(without_member):
        chosen = (rest - without_other).argmax(1)
        wins.append(np.sign(z[member, chosen] - z[len(members) + np.arange(len(others)), chosen]))
    return float(np.mean(wins) + 1) / 2


def without(words: Words, concepts: Sequence[str]) -> Words:
    """Less the words that only repeat a concept: "table" for `dining table`, and "television" for `tv`."""
    names = [concept.lower().replace("_", " ") for concept in concepts]
    texts = [text.lower() for text in words.texts]
    repeats = np.array([any(f" {text} " in f" {name} " for name in names) for text in texts])
    centred = words.embeddings - words.embeddings.mean(0)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-12
    repeats |= (centred @ centred[np.isin(texts, names)].T >= SYNONYM).any(1)
    kept = np.flatnonzero(~repeats)
    return Words([words.texts[word] for word in kept], words.embeddings[kept])
