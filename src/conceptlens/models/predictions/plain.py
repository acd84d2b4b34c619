"""Tells from a model's outputs alone what task it has."""

import math

from conceptlens.models.predictions import boxes
from conceptlens.models.predictions.classes import class_reader
from conceptlens.models.predictions.masks import map_reader
from conceptlens.models.predictions.reader import Reader
from conceptlens.models.survey import ModuleOutput, Survey

#: The keys under which models return their main output. Without one of them, it is the first tensor.
_MAIN_KEYS = ("logits", "out")
#: The keys of outputs that are neither class scores nor maps of them.
_OTHER_KEYS = {"boxes", "pred_boxes", "last_hidden_state", "class_queries_logits"}
#: Functions that may follow a final sigmoid and leave its values between 0 and 1.
_KEEP_RANGE = {"squeeze", "unsqueeze", "__getitem__", "permute", "interpolate", "upsample", "clamp", "pad"}


def _ends_in_sigmoid(survey: Survey) -> bool:
    functions = (line.split()[0] for line in reversed(survey.signature))
    return next((name for name in functions if name not in _KEEP_RANGE), None) in ("sigmoid", "sigmoid_")


def _map_channels(output: ModuleOutput) -> int | None:
    """The channels of a 1 × C × h × w map, from which axes of length one may have been squeezed."""
    shape, count = output.shape, output.trace.position_count
    if len(shape) == 4 and shape[0] == 1 and count in (0, shape[2] * shape[3]):  # 0: the trace was lost
        return shape[1]
    if len(shape) in (2, 3) and min(shape[-2:]) > 1 and count == math.prod(shape):
        return 1
    return None


def infer_reader(survey: Survey, classes: int | None = None) -> Reader | None:
    """`classes` is for a detector, whose output does not show how many it has."""
    outputs = {output.path: output for output in survey.returned}
    if all(("0", key) in outputs for key in ("boxes", "scores", "labels")):
        return boxes.box_reader(classes, boxes.listed)
    if not outputs or any(_OTHER_KEYS.intersection(path) for path in outputs):
        return None
    main = next((outputs[key,] for key in _MAIN_KEYS if (key,) in outputs), survey.returned[0])
    sigmoid = _ends_in_sigmoid(survey)
    if len(main.shape) < 2 or (main.shape[0] == 1 and math.prod(main.shape[2:]) == 1):
        return class_reader(main.path, math.prod(main.shape), "none" if sigmoid else "softmax")
    if channels := _map_channels(main):
        return map_reader(main.path, channels, threshold=0.5 if sigmoid else 0)
    return None
