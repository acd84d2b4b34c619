"""The images look like those that the model was trained on, so its score flatters it."""

from collections.abc import Iterator

from conceptlens.failures import summary
from conceptlens.failures.wording import TASKS, score_text
from conceptlens.findings.finding import Kind, Shares, Statement
from conceptlens.findings.results import Results

NEW_IMAGES = "To see where it fails, run it on images that it was not trained on."


def rule(results: Results) -> Iterator[Statement]:
    if (evaluation := results.evaluation) is None:
        return
    score = TASKS[evaluation.task].score
    if summary.all_from_training(evaluation):
        text = "All these images are of the training split."
        yield Statement(
            text, f"If the model was trained on them, its {score} on new images is lower. {NEW_IMAGES}"
        )
    elif summary.too_good_for_new_images(evaluation):
        text = "These may be the model's training images."
        detail = (
            f"Models hardly ever reach its {score} of {score_text(evaluation)} on new images. {NEW_IMAGES}"
        )
        yield Statement(text, detail)
    elif (ahead := summary.training_lead(evaluation)) is not None:
        training, other = ahead
        text = f"The model does better on `{training.split}`, as if it was trained on those images."
        detail = (
            f"On new images, expect the {score} of {score_text(evaluation, other.value)} that it has on "
            f"`{other.split}`. The other findings count all images, including the {training.images:,} of "
            f"`{training.split}`. For a study of one split alone, give --split {other.split}."
        )
        bars = [(each.split, each.value, score_text(evaluation, each.value)) for each in evaluation.splits]
        yield Statement(text, detail, Shares(bars, f"The {score} by split"))


KIND = Kind("training images", "predictions", rule, view="errors", anchor="splits", tone="bad")
