"""The whole method: concepts, their completeness and its control, and ConceptSHAP, overall and per class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from conceptlens.concepts.discovery.completeness import Scale, correct, predict
from conceptlens.concepts.discovery.control import random_directions
from conceptlens.concepts.discovery.search import Found, Hyperparameters, find_concepts, presence
from conceptlens.concepts.discovery.shapley import concept_shap
from conceptlens.concepts.discovery.task import Task


@dataclass(frozen=True)
class Explanation:
    """The most important concept comes first. Arrays have a row per test image, unless marked."""

    found: Found
    scale: Scale
    vectors: NDArray  # m×C
    presence: NDArray  # N×m
    correct: NDArray
    agrees: NDArray  # with the model's prediction
    control_correct: NDArray
    values: NDArray  # test images × m; their mean is ConceptSHAP


def explain(
    task: Task,
    candidates: Sequence[Hyperparameters],
    steps: int,
    subsets: int,
    refit: bool = False,
    seed: int = 0,
) -> Explanation:
    """`steps` are those of one training; `subsets` and `refit` are as in `concept_shap`."""
    scale, test = Scale.of(task), task.split.test
    found = find_concepts(task, candidates, steps, seed)
    predictions = predict(found.model, task, test).argmax(1).cpu()
    control = random_directions(found.model, task, steps, seed)
    values = concept_shap(found.model, task, steps, subsets, refit, seed)
    order = np.argsort(-values.mean(0), kind="stable")
    return Explanation(
        found,
        scale,
        found.model.concepts.detach().cpu().numpy()[order],
        presence(found.model, task, torch.arange(len(task.labels))).numpy()[:, order],
        (predictions == task.labels[test]).numpy(),
        (predictions == task.logits[test].argmax(1)).numpy(),
        correct(control, task),
        values[:, order],
    )
