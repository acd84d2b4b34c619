"""SoftWPMI: which words a set of crops has in common. All in float64.

With unit embeddings, crops x_0 … x_{n−1} in order of their score, and words t:

    p(t|x) = softmax over the vocabulary of 10·cos(x, t)        w_i = 0.998 − 0.028·i/n
    L(t) = Σ_i log(1 + w_i·(p(t|x_i) − 1) + 1e-7)               score(t) = L(t) − log mean_k exp L_k(t)

The second term is the prior, in which k runs over other sets of crops.
"""

import numpy as np

RANDOM_SETS = 64
COMMON_OF = 5


def word_probabilities(crops: np.ndarray, words: np.ndarray) -> np.ndarray:
    """p(t|x), as crops × words."""
    odds = np.exp(10 * (crops.astype(np.float64) @ words.astype(np.float64, copy=False).T))
    return odds / odds.sum(1, keepdims=True)


def log_likelihood(probabilities: np.ndarray) -> np.ndarray:
    """L(t) of one ordered set."""
    weights = 0.998 - 0.028 * np.arange(len(probabilities)) / len(probabilities)
    return np.log(1 + 1e-7 + weights[:, None] * (probabilities - 1)).sum(0)


def log_prior(likelihoods: np.ndarray) -> np.ndarray:
    """log mean_k exp L_k(t), from sets × words."""
    largest = likelihoods.max(0)
    return largest + np.log(np.exp(likelihoods - largest).mean(0))


def _priors_of_the_others(likelihoods: np.ndarray) -> np.ndarray:
    """For each set, `log_prior` of all other sets."""
    nothing = np.full_like(likelihoods[:1], -np.inf)
    before = np.logaddexp.accumulate(np.vstack([nothing, likelihoods[:-1]]))
    after = np.logaddexp.accumulate(np.vstack([nothing, likelihoods[:0:-1]]))[::-1]
    return np.logaddexp(before, after) - np.log(len(likelihoods) - 1)


class RandomSets:
    """Seeded random sets of `size` crops, drawn from `pool`, which is p(t|x) of random crops.

    They give the default prior, and show how well a set's top word does by chance, in two ways. Its score
    finds what a few leading crops show strongly. Its lift, the mean of log p(t|x) over the set less that over
    the pool, finds what all crops show faintly. A set is judged by the more unusual of the two.
    """

    def __init__(self, pool: np.ndarray, size: int, seed: int = 0) -> None:
        sets = np.random.default_rng(seed).integers(len(pool), size=(RANDOM_SETS, size))
        likelihoods = np.array([log_likelihood(pool[each]) for each in sets])
        self.prior = log_prior(likelihoods)
        self._usual = np.log(pool).mean(0)
        # Each set is judged as one from outside would be: it has no part in the prior, and it also differs
        # from the pool by the pool's own sampling error.
        spread, centre = np.sqrt(1 + size / len(pool)), likelihoods.mean(0)
        scores = centre + spread * (likelihoods - centre) - _priors_of_the_others(likelihoods)
        merits = [self._merits(pool[each], own) for each, own in zip(sets, scores, strict=True)]
        self._chance = np.array(merits) * [1, spread]

    def p_value(self, probabilities: np.ndarray, likelihood: np.ndarray) -> float:
        """How often a random set's top word does as well as this set's."""
        merits = np.vstack([self._merits(probabilities, likelihood - self.prior), self._chance])
        unusual = ((merits - self._chance.mean(0)) / (self._chance.std(0) + 1e-6)).max(1)
        return float(np.mean(unusual >= unusual[0] - 1e-6))

    def _merits(self, probabilities: np.ndarray, scores: np.ndarray) -> np.ndarray:
        top = scores.argmax()
        return np.array([scores[top], np.log(probabilities[:, top]).mean() - self._usual[top]])


def best_words(scores: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-scores, kind="stable")[:count]


def common_word(scores: np.ndarray, words: np.ndarray) -> int | None:
    """The word nearest to the score-weighted mean of the top five, or None if no score is positive."""
    top = best_words(scores, COMMON_OF)
    weights = scores[top].clip(0)
    return int((words @ (weights @ words[top])).argmax()) if weights.any() else None
