"""The value of a `Target` in one image's scores, in a form that can be differentiated."""

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.ops import box_iou

from conceptlens.errors import ConceptLensError
from conceptlens.models.predictions.reader import Detections, Scores
from conceptlens.models.predictions.values import BoxPrediction
from conceptlens.models.targets import Target

#: A detection is on a box from this IoU on, as in the usual scoring.
LEAST_IOU = 0.5
_EPSILON = 1e-6


def value_of(target: Target, scores: Scores) -> Tensor:
    """A single number. It is NaN where the image has no such detection, or no such pixels."""
    if isinstance(scores, Detections):
        return _of_detection(target, scores)
    for label in (target.label, target.against):
        if isinstance(label, int) and not 0 <= label < len(scores):
            raise ConceptLensError(
                f"The model's classes are 0 to {len(scores) - 1}, and there is no {label}."
            )
    logits = scores[target.label]
    if target.against == "rest":
        logits = logits - torch.cat([scores[: target.label], scores[target.label + 1 :]]).logsumexp(0)
    elif target.against is not None:
        logits = logits - scores[target.against]
    if logits.ndim == 0:
        return logits
    weights = _pixel_weights(target, scores)
    return (logits * weights).sum() / weights.sum() if weights.any() else torch.tensor(torch.nan)


def log_odds(probabilities: Tensor) -> Tensor:
    """Unlike a probability, these still change where the model is sure."""
    return (probabilities + _EPSILON).log() - (1 - probabilities + _EPSILON).log()


def detections_on(
    found: Detections | BoxPrediction, label: int | None, box: tuple[float, ...] | None
) -> Tensor:
    """Whether each detection has the class and lies on the box. None stands for any."""
    fitting = torch.ones(len(found.labels), dtype=torch.bool)
    if label is not None:
        fitting &= torch.tensor(found.labels.tolist()) == label
    if box is not None:
        boxes = torch.tensor(found.boxes.tolist()).reshape(-1, 4)
        fitting &= box_iou(boxes, torch.tensor([box], dtype=torch.float32))[:, 0] >= LEAST_IOU
    return fitting


def _of_detection(target: Target, found: Detections) -> Tensor:
    candidates = detections_on(found, target.label, target.box)
    if not candidates.any():
        return torch.tensor(torch.nan)
    best = found.scores[candidates].max()
    return log_odds(best) if 0 <= best <= 1 else best


def _pixel_weights(target: Target, scores: Tensor) -> Tensor:
    """How much of each place in the map of scores belongs to the target."""
    height, width = scores.shape[1:]
    if target.mask is not None:
        mask = torch.tensor(target.mask, dtype=torch.float32, device=scores.device)
        return F.adaptive_avg_pool2d(mask[None], (height, width))[0]
    if target.box is not None:
        x0, y0, x1, y1 = target.box
        return torch.outer(_covered(y0, y1, height), _covered(x0, x1, width)).to(scores.device)
    return (scores.argmax(0) == target.label).float()


def _covered(start: float, end: float, count: int) -> Tensor:
    """The share of each of `count` equal steps from 0 to 1 that lies between `start` and `end`."""
    return torch.arange(count + 1.0).clamp(start * count, end * count).diff()
