"""What the readers of the three tasks share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from conceptlens.errors import ConceptLensError
from conceptlens.models.predictions.values import Prediction, Task
from conceptlens.models.sizes import Size
from conceptlens.models.survey import OutputPath, tensors


@dataclass(frozen=True)
class BatchOutput:
    """What the model returned for a batch, and how its input relates to the images."""

    returned: Any
    images: int
    #: The size at which the images came.
    size: Size
    #: The size of the model's input, which a user's preprocessing may have resized or padded.
    input_size: Size
    #: The part of that input that the image fills: x0, y0, x1, y1, as shares.
    image_box: tuple[float, float, float, float]
    #: The output at the reader's `map_path` as a grid over the image, where the tracer could follow it.
    grid: Tensor | None = None

    def tensor(self, path: OutputPath) -> Tensor:
        return dict(tensors(self.returned))[path].float()


@dataclass(frozen=True, eq=False)
class Detections:
    """As a `BoxPrediction`, but the scores keep their gradient."""

    boxes: Tensor
    scores: Tensor
    labels: Tensor


#: One image's outputs with their gradient: a logit for each class, classes × h × w logits, or detections.
Scores = Tensor | Detections


@dataclass(frozen=True)
class Reader:
    """Turns one model's outputs into predictions."""

    task: Task
    #: None where the output does not show it.
    class_count: int | None
    read: Callable[[BatchOutput], Sequence[Prediction]]
    scores: Callable[[BatchOutput], Sequence[Scores]]
    #: For a segmenter: where in the output its map of class scores is.
    map_path: OutputPath | None = None


def read_only(tensor: Tensor, dtype: type) -> np.ndarray:
    """A copy, which does not keep the rest of the batch in memory."""
    array: np.ndarray = tensor.numpy(force=True).astype(dtype, order="C")
    array.flags.writeable = False
    return array


def check_scores(scores: Tensor) -> None:
    if scores.isnan().any():
        raise ConceptLensError(
            "The model's outputs are not numbers (NaN) for some images. Check its weights, and use "
            "--precision fp32."
        )
