"""Chooses among a concept's best words by a test on crops that did not propose them.

SoftWPMI multiplies over the crops, so one stray crop makes a general word such as "wildlife" beat "zebra".
Here each half of the crops proposes words, and the other half tests them against random crops. Of the words
that pass about as well as the best, the most specific is the one that the encoder finds nearest to the crops.
"""

import numpy as np

from conceptlens.naming.softwpmi import best_words

PROPOSED = 10  # by each half
TOLERANCE = 0.1  # of the AUC


def best_tested_word(crops: np.ndarray, pool: np.ndarray) -> int:
    """From log p(word | crop), as crops × words, of the concept's crops (strongest first) and random ones."""
    weights = 1 / np.sqrt(1 + np.arange(len(crops)))  # weaker crops are likelier to show something else
    usual, passed = pool.mean(0), []
    even, odd = slice(0, None, 2), slice(min(1, len(crops) - 1), None, 2)
    for proposing, held_out in ((even, odd), (odd, even)):
        words = best_words(np.average(crops[proposing], 0, weights[proposing]) - usual, PROPOSED)
        wins = (crops[held_out][:, None, words] > pool[:, words]).mean(1)
        auc = np.average(wins, 0, weights[held_out])
        passed += words[auc >= auc.max() - TOLERANCE].tolist()
    return passed[int((weights @ crops[:, passed]).argmax())]
