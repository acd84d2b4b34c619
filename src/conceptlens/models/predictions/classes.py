"""A classifier's outputs."""

from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from conceptlens.errors import ConceptLensError
from conceptlens.models.predictions.reader import BatchOutput, Reader, check_scores, read_only
from conceptlens.models.predictions.values import ClassPrediction
from conceptlens.models.survey import OutputPath, tensors
from conceptlens.models.target_values import log_odds

#: What still has to be applied to the scores to make them probabilities.
Activation = Literal["softmax", "sigmoid", "none"]


def logits_in(output: Any, images: int) -> Tensor:
    """The class scores in what a classifier returns, as images × classes."""
    found = dict(tensors(output))
    if ("logits",) in found:
        candidates = [found["logits",]]
    elif any(path[-1:] in (("boxes",), ("pred_boxes",), ("last_hidden_state",)) for path in found):
        candidates = []  # a detector, or a model without a head
    else:
        candidates = list(found.values())
    for tensor in candidates:
        squeezed = tensor.ndim < 2 and images in (1, tensor.numel())
        if squeezed or (tensor.shape[:1] == (images,) and tensor.shape[2:].numel() == 1):
            return tensor.reshape(images, -1).float()
    raise ConceptLensError("The model returns no class scores (images × classes). This needs a classifier.")


def _probabilities(scores: Tensor, activation: Activation) -> Tensor:
    if scores.shape[1] == 1:
        yes = scores if activation == "none" else scores.sigmoid()
        return torch.cat([1 - yes, yes], 1)
    if activation != "softmax":
        return scores if activation == "none" else scores.sigmoid()
    return torch.where(_normalised(scores), scores, scores.softmax(1))


def _normalised(scores: Tensor) -> Tensor:
    """Some models end in a softmax of their own. The tolerance allows for bfloat16."""
    return (scores >= 0).all(1, keepdim=True) & ((scores.sum(1, keepdim=True) - 1).abs() < 0.01)


def as_logits(scores: Tensor, after_sigmoid: bool) -> Tensor:
    """B × classes × …, with a final sigmoid or softmax undone. A single score gives two classes."""
    if after_sigmoid:
        scores = log_odds(scores)
    elif scores.shape[1] > 1 and _normalised(scores).all():
        scores = (scores + 1e-30).log()
    return torch.cat([-scores, scores], 1) if scores.shape[1] == 1 else scores


def class_reader(path: OutputPath, outputs: int, activation: Activation = "softmax") -> Reader:
    """For `outputs` scores an image. A single score is that of the second of two classes."""

    def read(batch: BatchOutput) -> list[ClassPrediction]:
        probabilities = _probabilities(batch.tensor(path).reshape(batch.images, -1), activation)
        check_scores(probabilities)
        return [ClassPrediction(read_only(each, np.float32)) for each in probabilities.cpu()]

    def scores(batch: BatchOutput) -> list[Tensor]:
        return list(as_logits(batch.tensor(path).reshape(batch.images, -1), activation == "none"))

    return Reader("classification", max(2, outputs), read, scores)
