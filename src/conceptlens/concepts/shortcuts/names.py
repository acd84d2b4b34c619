"""Names a concept, and asks the naming encoder whether it is simply a part of its class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from conceptlens.concepts.shortcuts.edits import Box, box_elsewhere, box_region, edge_and_middle, resized
from conceptlens.concepts.shortcuts.forms import Colour, Form, Patch
from conceptlens.naming.colours import HUES
from conceptlens.naming.contrast import contrast, without
from conceptlens.naming.crops import Crop
from conceptlens.naming.encoder import Encoder
from conceptlens.naming.vocabulary import Words

CROPS = 5
SEEN = 0.01  # the encoder sees the class in a crop if it is among this share of the best words
VIVID = 0.2  # the share of a region's pixels that must have one strong hue for the region to be named by it
LARGE_CHANGE = 1.25  # a ratio of brightness, contrast or saturation


@dataclass(frozen=True)
class Opinion:
    word: str | None
    sees_class: bool


def ask_encoder(form: Patch, encoder: Encoder, words: Words, random: np.random.Generator) -> Opinion:
    """The patch's crops are compared with crops from elsewhere in the same images."""
    subject, concept = form.subject, form.subject.pairing.name(form.label)
    images = subject.one_per_group(form.members, random)[:CROPS]

    def embedded(boxes: Sequence[Box]) -> np.ndarray:
        return encoder.crops([_crop(form, image, box) for image, box in zip(images, boxes, strict=True)])

    own = embedded([form.boxes[image] for image in images])
    others = embedded([box_elsewhere(form.boxes[image], random) for image in images])
    rivals = without(words, [concept])
    better = (own @ rivals.embeddings.T > own @ encoder.words([concept]).embeddings.T).mean(1)
    return Opinion(contrast([own], others, rivals).name, bool(np.median(better) <= SEEN))


def _crop(form: Form, image: int, box: Box) -> Crop:
    file = form.subject.files[image]
    corners = np.multiply(box, [file.size[1], file.size[0]] * 2)
    (x0, y0), (x1, y1) = np.floor(corners[:2]).astype(int).tolist(), np.ceil(corners[2:]).astype(int).tolist()
    return Crop(file, (x0, y0, min(x1, file.size[1]), min(y1, file.size[0])))


def name_of(form: Form, word: str | None = None) -> str:
    """From measured colours, and the encoder's word if there is one."""
    subject, images = form.subject, form.members[:20]
    if isinstance(form, Colour):
        before = torch.cat([resized(subject.pixels(each), (16, 16)) for each in form.hosts[:20]], 1).byte()
        return _change_of_colour(before.flatten(1), form.change(before).flatten(1))
    pixels = []
    for image in images:
        whole = subject.pixels(image)
        region = box_region(form.boxes[image], whole.shape[1:]) if isinstance(form, Patch) else None
        pixels.append(whole[:, edge_and_middle(whole.shape[1:])[0] if region is None else region])
    hue = _main_hue(torch.cat(pixels, 1))
    if not isinstance(form, Patch):
        return f"{hue} surroundings" if hue else "the class's usual surroundings"
    name = " ".join(filter(None, [_article(hue or "patch"), hue, "patch", _place([*form.boxes.values()])]))
    return f"{name} that looks like “{word}”" if word else name


def _article(word: str) -> str:
    return "an" if word[0] in "aeiou" else "a"


def _place(boxes: Sequence[Box]) -> str | None:
    """The corner or edge in which nearly all of the boxes lie."""
    centres = np.reshape(boxes, (-1, 2, 2)).mean(1)
    low, high = (centres < 1 / 3).mean(0) > 0.8, (centres > 2 / 3).mean(0) > 0.8
    words = [
        word
        for word, holds in zip(
            ("top", "bottom", "left", "right"), (low[1], high[1], low[0], high[0]), strict=True
        )
        if holds
    ]
    return f"at the {' '.join(words)}" if words else None


def as_picture(pixels: Tensor) -> Image.Image:
    """Bands that are no picture's are shown as their mean."""
    shown = pixels if len(pixels) == 3 else pixels.float().mean(0, keepdim=True).expand(3, -1, -1).byte()
    return Image.fromarray(shown.permute(1, 2, 0).contiguous().numpy())


def _hsv(pixels: Tensor) -> np.ndarray:
    """C × n → hue, saturation and value, each from 0 to 1."""
    return np.asarray(as_picture(pixels[:, None]).convert("HSV"))[0].T / 255


def _hue_numbers(hues: np.ndarray) -> np.ndarray:
    return (np.searchsorted(list(HUES.values()), hues * 360, side="right") - 1) % len(HUES)


def _main_hue(pixels: Tensor) -> str | None:
    hue, saturation, value = _hsv(pixels)
    shares = np.bincount(_hue_numbers(hue[(saturation > 0.5) & (value > 0.3)]), minlength=len(HUES)) / len(
        hue
    )
    return list(HUES)[shares.argmax()] if shares.max() >= VIVID else None


def _change_of_colour(before: Tensor, after: Tensor) -> str:
    old, new = before.float().mean(1) + 1, after.float().mean(1) + 1
    brightness, tint = float(new.mean() / old.mean()), new / new.mean() - old / old.mean()
    if brightness < 1 / LARGE_CHANGE:
        return "darkness"
    if _hsv(after)[1].mean() < _hsv(before)[1].mean() / LARGE_CHANGE**4:
        return "a lack of colour"
    if len(tint) == 3 and tint.max() - tint.min() > 0.08:
        hue = list(HUES)[_hue_numbers(_hsv((128 + 127 * tint / tint.abs().max()).byte()[:, None])[0])[0]]
        return f"{_article(hue)} {hue} cast"
    if brightness > LARGE_CHANGE**0.5:
        return "brightness"
    return "high contrast" if after.float().std() > before.float().std() else "low contrast"
