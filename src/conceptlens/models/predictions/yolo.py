"""The outputs of YOLO's heads, decoded with the settings under which such models are scored."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import batched_nms, box_convert

from conceptlens.models.predictions.boxes import Found, centred_to_corners
from conceptlens.models.predictions.reader import BatchOutput, check_scores
from conceptlens.models.survey import tensors

LOWEST_SCORE = 0.001
#: Of two boxes of one class that overlap by more than this IoU, the weaker is dropped.
MOST_OVERLAP, MOST_OVERLAP_V5 = 0.7, 0.6
MOST_CANDIDATES, MOST_DETECTIONS = 30_000, 300


def _first(batch: BatchOutput) -> Tensor:
    """The predictions. Heads return their raw maps and mask prototypes after them."""
    return next(tensors(batch.returned))[1].float().cpu()


def _suppressed(boxes: Tensor, scores: Tensor, most_overlap: float) -> Found:
    """Non-maximum suppression, from n × 4 centres and sides and n × classes scores."""
    check_scores(scores)
    rows, labels = (scores > LOWEST_SCORE).nonzero().unbind(1)
    best, order = scores[rows, labels].topk(min(MOST_CANDIDATES, len(rows)))
    corners, labels = box_convert(boxes[rows[order]], "cxcywh", "xyxy"), labels[order]
    kept = batched_nms(corners, best, labels, most_overlap)[:MOST_DETECTIONS]
    return {"boxes": corners[kept], "scores": best[kept], "labels": labels[kept]}


def anchor_free(classes: int, batch: BatchOutput) -> Iterable[Found]:
    """YOLOv8 and its kin give B × (4 + classes + extras) × cells. The extras are masks or key points."""
    for rows in _first(batch).transpose(1, 2):
        yield _suppressed(rows[:, :4], rows[:, 4 : 4 + classes], MOST_OVERLAP)


def end_to_end(batch: BatchOutput) -> Iterable[Found]:
    """YOLOv10 and its kin need no suppression. Each row has corners, score and class."""
    for rows in _first(batch):
        rows = rows[~(rows[:, 4] <= LOWEST_SCORE)]  # keeps NaN, which is reported later
        yield {"boxes": rows[:, :4], "scores": rows[:, 4], "labels": rows[:, 5]}


def rt_detr(classes: int, batch: BatchOutput) -> Iterable[Found]:
    """From the last decoder layer's boxes and logits, which every release of the library returns alike."""
    all_boxes, all_logits = (batch.tensor(("1", index))[-1] for index in "01")
    for boxes, logits in zip(centred_to_corners(all_boxes, batch), all_logits, strict=True):
        scores, best = logits.sigmoid().flatten().topk(min(MOST_DETECTIONS, len(logits)))
        yield {"boxes": boxes[best // classes], "scores": scores, "labels": best % classes}


def _decoded_level(level: Tensor, anchors: Tensor, stride: float) -> Tensor:
    """B × (anchors · values) × h × w → B × candidates × values. `anchors` are widths and heights in cells."""
    values = level.unflatten(1, (len(anchors), -1)).permute(0, 1, 3, 4, 2).sigmoid()
    rows, columns = torch.meshgrid(*map(torch.arange, level.shape[2:]), indexing="ij")
    centres = (2 * values[..., :2] - 0.5 + torch.stack([columns, rows], -1)) * stride
    sides = (2 * values[..., 2:4]) ** 2 * anchors[:, None, None] * stride
    return torch.cat([centres, sides, values[..., 4:]], -1).flatten(1, 3)


def anchored(head: Any, batch: BatchOutput) -> Iterable[Found]:
    """The original YOLOv5. A candidate has a box, an objectness and a score for each class."""
    candidates = _first(batch)
    if candidates.ndim == 4:  # loaded from a file, the head gives its raw maps
        levels = [level.float().cpu() for _, level in tensors(batch.returned)]
        decoded = map(_decoded_level, levels, head.anchors.cpu(), head.stride.tolist())
        candidates = torch.cat(list(decoded), 1)
    for rows in candidates:
        yield _suppressed(rows[:, :4], rows[:, 4:5] * rows[:, 5 : 5 + head.nc], MOST_OVERLAP_V5)
