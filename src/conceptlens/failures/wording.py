"""The words for scores and kinds of error that findings, reports and commands share."""

from typing import NamedTuple

from conceptlens.failures.evaluation import Evaluation, Task


class TaskWords(NamedTuple):
    score: str
    concept_score: str
    unit: str  # what is right or wrong
    object: str


class KindWords(NamedTuple):
    title: str
    meaning: str
    advice: str


TASKS: dict[Task, TaskWords] = {
    "classification": TaskWords("accuracy", "recall", "image", "image"),
    "segmentation": TaskWords("mean IoU", "IoU", "pixel", "region"),
    "detection": TaskWords("AP", "AP", "object", "object"),
}
KINDS = {
    "class": KindWords(
        "Wrong classes",
        "the box fits an object of another concept",
        "Check the labels of the confused concepts, and add examples that tell them apart.",
    ),
    "location": KindWords(
        "Badly placed boxes",
        "the class is right, but the IoU is only 0.1 to 0.5",
        "Check that the labels' boxes follow one rule, and try a larger input size.",
    ),
    "both": KindWords(
        "Wrong classes in badly placed boxes",
        "the box touches an object of another concept",
        "Add examples in which these concepts lie close together.",
    ),
    "duplicate": KindWords(
        "Duplicates",
        "a surer detection has already found the object",
        "Try non-maximum suppression with a lower threshold on the IoU.",
    ),
    "background": KindWords(
        "Detections on the background",
        "no labelled object is near",
        "Look for objects without a label among them. Add the others to the training images as background.",
    ),
    "miss": KindWords(
        "Overlooked objects",
        "no detection comes close",
        "Collect more examples like these. If they are small, try a larger input size.",
    ),
}


def score_text(evaluation: Evaluation, value: float | None = None) -> str:
    """An accuracy or recall in percent, and an IoU or AP as a fraction."""
    return format(
        evaluation.value if value is None else value, ".1%" if evaluation.task == "classification" else ".3f"
    )


def share_text(count: int, total: int) -> str:
    """In whole percent, but never 0% or 100% by rounding."""
    share = count / total
    return "under 1%" if 0 < share < 0.005 else "over 99%" if 0.995 <= share < 1 else f"{share:.0%}"
