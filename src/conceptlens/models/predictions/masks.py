"""A segmenter's outputs."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from conceptlens.models.predictions.classes import as_logits
from conceptlens.models.predictions.reader import BatchOutput, Reader, check_scores, read_only
from conceptlens.models.predictions.values import MaskPrediction
from conceptlens.models.sizes import Size
from conceptlens.models.survey import OutputPath


def _without_padding(scores: Tensor, batch: BatchOutput) -> Tensor:
    """Of a map over the model's input, the part that shows the image."""
    height, width = scores.shape[-2:]
    x0, y0, x1, y1 = (max(share, 0) for share in batch.image_box)
    return scores[..., round(y0 * height) : round(y1 * height), round(x0 * width) : round(x1 * width)]


def _label_map(scores: Tensor, size: Size, threshold: float = 0) -> MaskPrediction:
    """From classes × h × w scores. They are enlarged first, as segmenters are trained and scored."""
    check_scores(scores.sum())
    scores = scores[None].contiguous(memory_format=torch.channels_last)
    if scores.shape[2:] != size:
        scores = F.interpolate(scores, size, mode="bilinear")
    classes = scores.shape[1]
    labels = scores[0, 0] > threshold if classes == 1 else scores[0].permute(1, 2, 0).max(-1).indices
    return MaskPrediction(read_only(labels, np.uint8 if classes <= 256 else np.uint16))


def map_reader(path: OutputPath, channels: int, threshold: float = 0) -> Reader:
    """For a map with a channel for each class. A single channel is class 1 where it exceeds `threshold`."""

    def maps(batch: BatchOutput) -> Tensor:
        if batch.grid is not None:
            return batch.grid
        returned = batch.tensor(path)
        return _without_padding(returned.reshape(batch.images, channels, *returned.shape[-2:]), batch)

    def read(batch: BatchOutput) -> list[MaskPrediction]:
        return [_label_map(each, batch.size, threshold) for each in maps(batch)]

    def scores(batch: BatchOutput) -> list[Tensor]:
        return list(as_logits(maps(batch), after_sigmoid=threshold > 0))

    return Reader("segmentation", max(2, channels), read, scores, path)


def query_mask_reader(classes_path: OutputPath, masks_path: OutputPath, classes: int) -> Reader:
    """For MaskFormer and its kin, whose queries each give a mask and a class, or "no object".

    score(class, pixel) = Σ over queries of P(class | query) · P(pixel | query)
    """

    def maps(batch: BatchOutput) -> Iterator[Tensor]:
        for logits, masks in zip(batch.tensor(classes_path), batch.tensor(masks_path), strict=True):
            masks = F.interpolate(_without_padding(masks, batch)[None], batch.size, mode="bilinear")[0]
            yield torch.einsum("qc,qhw->hwc", logits.softmax(-1)[:, :-1], masks.sigmoid_()).permute(2, 0, 1)

    def read(batch: BatchOutput) -> list[MaskPrediction]:
        return [_label_map(each, batch.size) for each in maps(batch)]

    def scores(batch: BatchOutput) -> list[Tensor]:
        return [(each + 1e-30).log() for each in maps(batch)]

    return Reader("segmentation", classes, read, scores)
