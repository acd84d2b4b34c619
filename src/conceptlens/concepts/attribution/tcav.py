"""TCAV (Kim et al. 2018), on plain arrays.

With g_i the gradient of image i's output, summed over the cells, and a concept's unit vector v:

    sensitivity_i = g_i · v        TCAV = the share of the images with sensitivity_i > 0

Near the output, all images have nearly the same gradient, so even a random vector scores 0 or 1. The test
against random concepts therefore compares mean sensitivities, which keep their size.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from conceptlens.concepts.supervised import discriminants

RANDOM_CONCEPTS = 500


def tcav_scores(gradients: NDArray, vectors: NDArray) -> NDArray:
    """One for each of the K×C vectors, from N×C gradients."""
    return (gradients @ vectors.T > 0).mean(0)


def random_concepts(features: NDArray, seed: int = 0, count: int = RANDOM_CONCEPTS) -> NDArray:
    """The CAVs of random halves of the images against the other halves, from N×C mean activations."""
    halves = np.resize([1.0, -1.0], (1, len(features))).repeat(count, 0)
    halves = np.random.default_rng(seed).permuted(halves, axis=1)
    return discriminants(features, halves @ (features - features.mean(0)))


def p_values(gradients: NDArray, vectors: NDArray, random: NDArray) -> NDArray:
    """The chance that a random concept's mean sensitivity is as far from zero as each vector's.

    That of a random concept is a sum over many images with random signs, so it is taken as normal.
    """
    mean = gradients.mean(0).astype(np.float64)
    own = vectors @ mean / np.linalg.norm(vectors, axis=1).clip(1e-30)
    spread = np.sqrt(np.mean((random @ mean) ** 2))
    return 2 * ndtr(-np.abs(own) / spread) if spread else np.ones(len(vectors))
