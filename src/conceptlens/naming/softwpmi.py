"""SoftWPMI: which words a set of crops has in common. All in float64.

With unit embeddings, crops x_0 … x_{n−1} in order of their score, and words t:

    p(t|x) = softmax over the vocabulary of 10·cos(x, t)        w_i = 0.998 − 0.028·i/n
    L(t) = Σ_i log(1 + w_i·(p(t|x_i) − 1) + 1e-7)               score(t) = L(t) − log mean_k exp L_k(t)

The second term is the prior, in which k runs over other sets of crops.
"""

import numpy as np

RANDOM_SETS = 64
COMMON_OF = 5
SIGNIFICANCE = 0.05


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


class RandomSets:
    """Seeded random sets of `size` crops: the default prior, and the top scores that chance gives."""

    def __init__(self, pool: np.ndarray, size: int, seed: int = 0) -> None:
        """`pool` is p(t|x) of random crops."""
        sets = np.random.default_rng(seed).integers(len(pool), size=(RANDOM_SETS, size))
        likelihoods = np.array([log_likelihood(pool[each]) for each in sets])
        self.prior = log_prior(likelihoods)
        tops = [(own - log_prior(np.delete(likelihoods, k, 0))).max() for k, own in enumerate(likelihoods)]
        # A set from outside the pool also differs from it by the pool's own sampling error.
        self.top_scores = np.array(tops) * np.sqrt(1 + size / len(pool))

    def p_value(self, likelihood: np.ndarray) -> float:
        """How often a random set's best word scores as high as this set's."""
        top = (likelihood - self.prior).max()
        return float(1 + (self.top_scores >= top - 1e-9).sum()) / (1 + RANDOM_SETS)


def best_words(scores: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-scores, kind="stable")[:count]


def common_word(scores: np.ndarray, words: np.ndarray) -> int | None:
    """The word nearest to the score-weighted mean of the top five, or None if no score is positive."""
    top = best_words(scores, COMMON_OF)
    weights = scores[top].clip(0)
    return int((words @ (weights @ words[top])).argmax()) if weights.any() else None
