"""Which of a model's outputs is to be explained. Importing this needs no torch."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np


@dataclass(frozen=True, eq=False)
class Target:
    """One number that a model gives for an image.

    - A classifier: the logit of `label`.
    - A detector: the log-odds of its best detection of `label`, among those on `box` if there is one.
    - A segmenter: the mean logit of `label` over `mask`, or else over `box`, or else over the pixels that it
      gives that class.
    """

    #: The class, as an index into the model's outputs.
    label: int
    #: x0, y0, x1, y1, as shares of the image's width and height.
    box: tuple[float, float, float, float] | None = None
    #: Booleans of any size that span the whole image.
    mask: np.ndarray | None = field(default=None, repr=False)
    #: A class whose logit is subtracted. With "rest", the result is the log-odds. A detector ignores it.
    against: int | Literal["rest"] | None = None
