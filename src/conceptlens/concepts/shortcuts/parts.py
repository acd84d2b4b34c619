"""Tells a mark from a part of the object where there are no masks. Both pass the experiment.

Images in class folders have their object near the middle. A patch that keeps to the middle is therefore taken
for a part of it, unless it has the same pixels in every image, as a stamp has.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, unfold

from conceptlens.concepts.shortcuts.edits import MIDDLE, box_region, resized
from conceptlens.concepts.shortcuts.forms import Patch

STAMPED = 0.95  # the median correlation of two images' patches, at their best alignment
IMAGES = 12
SIDE = 24  # pixels to which a patch is shrunk


def may_be_part(patch: Patch) -> bool:
    if patch.subject.has_masks:
        return False
    centres = np.reshape([*patch.boxes.values()], (-1, 2, 2)).mean(1)
    return bool(np.median(np.linalg.norm(centres - 0.5, axis=1)) < MIDDLE) and _likeness(patch) < STAMPED


def _likeness(patch: Patch) -> float:
    images = patch.subject.one_per_group(patch.members, np.random.default_rng(0))[:IMAGES]
    crops = []
    for image in images:
        pixels = patch.subject.pixels(image)
        region = box_region(patch.boxes[image], pixels.shape[1:])
        crops.append(pixels[:, region.any(1)][:, :, region.any(0)])
    scale = min(1.0, SIDE / max(max(each.shape[1:]) for each in crops))
    crops = [resized(each, tuple(max(2, round(side * scale)) for side in each.shape[1:])) for each in crops]
    side = max(2, round(0.6 * min(min(each.shape[1:]) for each in crops)))
    windows = [_windows(each, side) for each in crops]
    scores = []
    for crop, other in zip(crops, [*windows[1:], windows[0]], strict=True):
        top, left = ((length - side) // 2 for length in crop.shape[1:])
        core = _windows(crop[:, top : top + side, left : left + side], side)
        scores.append((other @ core.T).max())
    return float(torch.stack(scores).median())


def _windows(crop: Tensor, side: int) -> Tensor:
    """Each square of the crop as a unit vector, less its mean colour."""
    windows = unfold(crop[None], side)[0].T.unflatten(1, (len(crop), -1))
    return normalize((windows - windows.mean(2, keepdim=True)).flatten(1), dim=1)
