"""The model's score."""

from collections.abc import Iterator

from conceptlens.failures.evaluation import Evaluation
from conceptlens.failures.summary import lowest_concepts, training_and_other_splits
from conceptlens.failures.wording import TASKS, score_text, share_text
from conceptlens.findings.finding import Kind, Shares, Statement
from conceptlens.findings.results import Results
from conceptlens.stats.significance import ENOUGH
from conceptlens.wording import counted, joined


def rule(results: Results) -> Iterator[Statement]:
    if (evaluation := results.evaluation) is None:
        return
    words, images = TASKS[evaluation.task], counted(len(evaluation.images), "image")
    text = f"The model's {words.score} is {score_text(evaluation)} on {images}."
    detail = _counts(evaluation)
    if evaluation.splits:
        training, others = training_and_other_splits(evaluation)
        parts = [f"{score_text(evaluation, each.value)} on `{each.split}`" for each in others + training]
        text = f"The model's {words.score} is {joined(parts)}."
        detail = f"On all {images} together, it is {score_text(evaluation)}. {detail}"
    lowest = lowest_concepts(evaluation)
    bars = [(each.concept, each.value, score_text(evaluation, each.value)) for each in lowest.itertuples()]
    title = f"Lowest {words.concept_score}"
    if evaluation.concepts["objects"].min() < ENOUGH <= lowest["objects"].min():
        title += f", among concepts with {ENOUGH} {words.object}s or more"
    yield Statement(text, detail, Shares(bars, title) if len(bars) > 1 else None)


def _counts(evaluation: Evaluation) -> str:
    objects, missed = len(evaluation.objects), int(evaluation.objects["missed"].sum())
    if evaluation.task == "classification":
        return f"It gets {missed:,} of {counted(objects, 'image')} wrong."
    if evaluation.task == "segmentation":
        cells = evaluation.pixels
        right = cells.loc[cells["concept"] == cells["predicted"], "count"].sum()
        return (
            f"That is the mean of {len(evaluation.concepts):,} classes, each over all its pixels. "
            f"The model gets {share_text(right, cells['count'].sum())} of the labelled pixels right."
        )
    false = counted(len(evaluation.false_detections), "false detection")
    return (
        f"That is COCO's mean over IoUs from 0.5 to 0.95; at 0.5 alone it is {evaluation.ap50:.3f}. "
        f"From a score of {evaluation.min_score:.3g} on, the model finds {objects - missed:,} of "
        f"{counted(objects, 'object')}, and makes {false}."
    )


KIND = Kind("score", "predictions", rule, view="errors")
