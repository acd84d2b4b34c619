"""A detector's outputs."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import box_convert, masks_to_boxes

from conceptlens.models.predictions.reader import BatchOutput, Detections, Reader, check_scores, read_only
from conceptlens.models.predictions.values import BoxPrediction

#: One image's `boxes` (x0, y0, x1, y1 in pixels of the model's input), `scores` and `labels`.
Found = Mapping[str, Tensor]

#: As many as COCO's evaluation counts.
_MOST_DETECTIONS = 100


def _detections(found: Found, batch: BatchOutput) -> Detections:
    boxes, scores = found["boxes"].float().cpu().reshape(-1, 4), found["scores"].float().cpu()
    check_scores(torch.cat([scores, boxes.flatten()]))
    height, width = batch.input_size
    x0, y0, x1, y1 = batch.image_box
    in_input = boxes / torch.tensor([width, height] * 2)
    in_image = (in_input - torch.tensor([x0, y0] * 2)) / torch.tensor([x1 - x0, y1 - y0] * 2)
    order = scores.argsort(descending=True, stable=True)
    return Detections(in_image[order].clamp(0, 1), scores[order], found["labels"].cpu()[order])


def box_reader(classes: int | None, decode: Callable[[BatchOutput], Iterable[Found]]) -> Reader:
    def scores(batch: BatchOutput) -> list[Detections]:
        return [_detections(each, batch) for each in decode(batch)]

    def read(batch: BatchOutput) -> list[BoxPrediction]:
        return [
            BoxPrediction(
                read_only(each.boxes, np.float32),
                read_only(each.scores, np.float32),
                read_only(each.labels, np.int64),
            )
            for each in scores(batch)
        ]

    return Reader("detection", classes, read, scores)


def listed(batch: BatchOutput) -> Any:
    """For torchvision's detectors and those that follow them, which decode their boxes themselves."""
    return batch.returned


def centred_to_corners(boxes: Tensor, batch: BatchOutput) -> Tensor:
    """From centre, width and height as shares of the input, to corners in its pixels."""
    height, width = batch.input_size
    return box_convert(boxes.float(), "cxcywh", "xyxy") * boxes.new_tensor([width, height] * 2).float()


def from_queries(classes: int, batch: BatchOutput) -> Iterable[Found]:
    """For DETR and its kin, where no processor came with the model."""
    all_boxes = centred_to_corners(batch.tensor(("pred_boxes",)), batch)
    for boxes, logits in zip(all_boxes, batch.tensor(("logits",)), strict=True):
        if logits.shape[-1] == classes + 1:  # the last class is "no object"
            scores, labels = logits.softmax(-1)[:, :-1].max(-1)
            yield {"boxes": boxes, "scores": scores, "labels": labels}
        else:  # each class is judged on its own, and the best pairs of query and class are kept
            scores, best = logits.sigmoid().flatten().topk(min(_MOST_DETECTIONS, logits.numel()))
            yield {"boxes": boxes[best // classes], "scores": scores, "labels": best % classes}


def through_processor(processor: Any, batch: BatchOutput) -> Iterable[Found]:
    """For a transformers detector, whose image processor decodes its outputs."""
    output = type(batch.returned)(logits=batch.tensor(("logits",)), pred_boxes=batch.tensor(("pred_boxes",)))
    sizes = [batch.input_size] * batch.images
    return processor.post_process_object_detection(output, threshold=0, target_sizes=sizes)


def from_instance_masks(batch: BatchOutput) -> Iterable[Found]:
    """For MaskFormer and its kin, where they were trained on instances: the box around each query's mask."""
    height, width = batch.input_size
    all_logits, all_masks = batch.tensor(("class_queries_logits",)), batch.tensor(("masks_queries_logits",))
    for logits, masks in zip(all_logits.cpu(), all_masks.cpu(), strict=True):
        filled = (masks > 0).flatten(1).any(1)
        logits, masks = logits[filled], masks[filled]
        inside = masks > 0
        # An instance's score is its class's probability times its mask's mean probability.
        certainty = (masks.sigmoid() * inside).sum((1, 2)) / inside.sum((1, 2))
        probabilities = logits.softmax(-1)[:, :-1]
        scores, best = probabilities.flatten().topk(min(_MOST_DETECTIONS, probabilities.numel()))
        queries, labels = best // probabilities.shape[1], best % probabilities.shape[1]
        cells = masks_to_boxes(inside).float() + torch.tensor([0, 0, 1, 1])  # to the last cell's far edge
        boxes = cells * torch.tensor([width / masks.shape[2], height / masks.shape[1]] * 2)
        yield {"boxes": boxes[queries], "scores": scores * certainty[queries], "labels": labels}
