"""CAVs from examples (Kim et al. 2018): the normal of a linear classifier on images' mean activations.

The classifier is the regularised discriminant c ∝ (Σ + τI)⁻¹(μ₊ − μ₋) with τ = trace(Σ)/C. Σ is the
covariance of all examples, so one factorisation serves any number of concepts.
"""

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

NEGATIVE = -1  # the label of an image that shows none of the concepts
FOLDS = 5


def train_cavs(features: NDArray, labels: NDArray) -> NDArray:
    """One unit row for each label 0, 1, …, from N×C features.

    A concept is set against the images labelled `NEGATIVE` or, if there are none, against the other concepts.
    """
    centred = features - features.mean(0)
    # The other concepts' mean lies opposite a concept's own, as the features are centred.
    against = centred[labels == NEGATIVE].mean(0) if (labels == NEGATIVE).any() else 0
    differences = np.stack([centred[labels == label].mean(0) - against for label in range(labels.max() + 1)])
    return discriminants(features, differences)


def discriminants(features: NDArray, differences: NDArray) -> NDArray:
    """The unit row (Σ + τI)⁻¹d for each row d of `differences`."""
    centred = features - features.mean(0)
    covariance = (centred.T @ centred).astype(np.float64) / len(features)
    ridge = max(np.trace(covariance) / len(covariance), 1e-30)
    cavs = np.linalg.solve(covariance + ridge * np.eye(len(covariance)), differences.T).T
    return (cavs / np.linalg.norm(cavs, axis=1, keepdims=True).clip(1e-300)).astype(np.float32)


def midpoint_biases(cavs: NDArray, features: NDArray, labels: NDArray) -> NDArray:
    """For each CAV, the bias that puts 0 midway between its examples and its counterexamples."""
    scores = cavs @ features.T
    middles = [
        (own[labels == label].mean() + own[_counterexamples(labels, label)].mean()) / 2
        for label, own in enumerate(scores)
    ]
    return -np.array(middles)


def _counterexamples(labels: NDArray, label: int) -> NDArray:
    return labels == NEGATIVE if (labels == NEGATIVE).any() else labels != label


def held_out_auroc(
    features: NDArray, labels: NDArray, seed: int = 0, groups: NDArray | None = None
) -> NDArray:
    """Per concept, the cross-validated chance that an example outscores a counterexample.

    The images of one of the `groups` stay in one fold. Where that leaves a label no second fold, it is NaN.
    """
    groups = np.arange(len(labels)) if groups is None else groups
    _, first, member_of = np.unique(groups, return_index=True, return_inverse=True)
    kinds = labels[first]
    folds = min(FOLDS, *(np.sum(kinds == label) for label in np.unique(labels)))
    if folds < 2:
        return np.full(labels.max() + 1, np.nan)
    shuffled = np.random.default_rng(seed).permutation(len(kinds))
    fold = np.empty(len(kinds), int)
    fold[shuffled[np.argsort(kinds[shuffled], kind="stable")]] = np.arange(len(kinds)) % folds
    results = []
    for held in (fold[member_of] == each for each in range(folds)):
        scores = train_cavs(features[~held], labels[~held]) @ features[held].T
        results.append([_auroc(row, labels[held], label) for label, row in enumerate(scores)])
    return np.mean(results, axis=0)


def _auroc(scores: NDArray, labels: NDArray, label: int) -> float:
    judged = _counterexamples(labels, label) | (labels == label)
    return float(roc_auc_score(labels[judged] == label, scores[judged]))
