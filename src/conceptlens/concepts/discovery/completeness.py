"""How much of the model's accuracy the concepts alone give back.

    η = (accuracy from concepts − chance) / (model accuracy − chance)

Chance is the majority rate. Each test image has its own term of η, so classes add up to the whole.
"""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from conceptlens.concepts.discovery.bottleneck import Bottleneck
from conceptlens.concepts.discovery.task import Task
from conceptlens.errors import ConceptLensError

DRAWS = 10_000


@torch.no_grad()
def predict(model: Bottleneck, task: Task, rows: Tensor) -> Tensor:
    """The images' logits through the bottleneck."""
    scores = (model.read(task.activations(batch))[0] for batch in rows.split(task.batch_size))
    return torch.cat([task.head(model.decode(each)) for each in scores])


def correct(model: Bottleneck, task: Task) -> NDArray:
    """Whether each test image is classified rightly through the bottleneck."""
    return (predict(model, task, task.split.test).argmax(1).cpu() == task.labels[task.split.test]).numpy()


@dataclass(frozen=True)
class Scale:
    """The two ends of η on the test images: chance is 0 and the model is 1."""

    labels: NDArray
    model_correct: NDArray

    @classmethod
    def of(cls, task: Task) -> "Scale":
        labels = task.labels[task.split.test]
        scale = cls(labels.numpy(), (task.logits[task.split.test].argmax(1) == labels).numpy())
        if scale.span <= 0:
            raise ConceptLensError(
                f"The model is right on {scale.model_correct.mean():.0%} of the {len(labels)} test images, "
                f"and always guessing one class on {scale.chance:.0%}, so there is nothing to explain. Use "
                "images of several classes that the model knows, and check its weights, input size and "
                "normalisation."
            )
        return scale

    @property
    def chance(self) -> float:
        return float(np.bincount(self.labels).max() / len(self.labels))

    @property
    def span(self) -> float:
        return float(self.model_correct.mean() - self.chance)

    def terms(self, hits: NDArray) -> NDArray:
        """Each image's term of η."""
        return (hits - self.chance) / (self.span * len(self.labels))

    def interval(self, hits: NDArray) -> tuple[float, float]:
        """A 95% interval of η, from the four ways in which model and concepts can be right or wrong together.

        Each way starts with half an image (Jeffreys' prior), so that a few images never look certain.
        """
        counts = np.bincount(2 * self.model_correct + hits, minlength=4) + 0.5
        _, only_concepts, only_model, both = np.random.default_rng(0).dirichlet(counts, DRAWS).T
        spans = (both + only_model - self.chance).clip(1 / len(hits))
        low, high = np.quantile((both + only_concepts - self.chance) / spans, [0.025, 0.975])
        return float(low), float(high)
