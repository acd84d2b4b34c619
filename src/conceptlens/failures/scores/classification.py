"""A classifier's accuracy, and its recall for each concept."""

from conceptlens.failures.evaluation import Evaluation
from conceptlens.failures.predicted import PredictedClasses
from conceptlens.failures.scores.tables import concept_table, confusion_table, object_table
from conceptlens.failures.truth import Truth


def judge_classes(truth: Truth, predicted: PredictedClasses) -> Evaluation:
    labels = truth.regions[truth.regions["concept"].isin(predicted.concepts)].reset_index(drop=True)
    answers = predicted.table.set_index("image").loc[labels["image"]].reset_index()
    wrong = answers["concept"] != labels["concept"]
    judged = labels.assign(missed=wrong, taken_for=answers["concept"].where(wrong), score=answers["score"])
    objects = object_table(truth, judged)
    right = ~objects["missed"]
    return Evaluation(
        task="classification",
        value=float(right.mean()),
        source=predicted.source,
        images=objects[["image", "split", "group"]].drop_duplicates(ignore_index=True),
        concepts=concept_table(right.groupby(objects["concept"]).mean(), objects),
        confusions=confusion_table(objects.assign(count=1)),
        objects=objects,
    )
