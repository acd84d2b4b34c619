"""The pictures of an experiment. They are kept with its result, since making them again needs the model."""

import base64
from collections.abc import Sequence
from io import BytesIO

import numpy as np
from PIL import ImageDraw, ImageOps
from torch import Tensor

from conceptlens.concepts.shortcuts.edits import Box
from conceptlens.concepts.shortcuts.experiment import Arm
from conceptlens.concepts.shortcuts.forms import Form, Patch
from conceptlens.concepts.shortcuts.names import as_picture
from conceptlens.concepts.shortcuts.result import Trial

SIDE = 176
CASES, CROPS = 2, 6


def trial_of(form: Form, arms: tuple[Arm, Arm, Arm], p_value: float, sign: int, pictured: bool) -> Trial:
    """`sign` is 1 for an edit that should raise the class's score, and -1 for one that should lower it."""
    before, edited, control = arms
    clearest = np.argsort(sign * (control.scores + before.scores - 2 * edited.scores), kind="stable")
    cases = clearest[: CASES if pictured else 0]
    originals = (form.subject.pixels(before.images[case]) for case in cases)
    return Trial(
        len(before.images),
        float(before.given.mean()),
        float(edited.given.mean()),
        float(control.given.mean()),
        min(p_value, 1.0),
        tuple(
            tuple(map(_encoded, (original, edited.pixels[case], control.pixels[case])))
            for original, case in zip(originals, cases, strict=True)
        ),
        tuple(tuple(float(arm.scores[case]) for arm in arms) for case in cases),
    )


def examples_of(form: Form, images: Sequence[int]) -> tuple[str, ...]:
    """Images from along the whole list, so that they show its doubtful end too. A patch is framed."""
    places = np.unique(np.linspace(0, 0.9 * len(images), CROPS).astype(int)) if images else ()
    return tuple(
        _encoded(form.subject.pixels(image), form.boxes[image] if isinstance(form, Patch) else None)
        for image in (images[place] for place in places)
    )


def _encoded(pixels: Tensor, box: Box | None = None) -> str:
    picture, buffer = ImageOps.contain(as_picture(pixels), (SIDE, SIDE)), BytesIO()
    if box:
        ImageDraw.Draw(picture).rectangle(
            np.multiply(box, picture.size * 2).tolist(), outline="#27e0ff", width=2
        )
    picture.save(buffer, "WEBP", quality=80, method=2)
    return base64.b64encode(buffer.getvalue()).decode()
