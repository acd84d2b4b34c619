"""A detector reports objects where the labels have none."""

from collections.abc import Iterator

from conceptlens.failures.wording import KINDS
from conceptlens.findings.finding import DetectionCrops, Kind, Statement
from conceptlens.findings.results import Results
from conceptlens.stats.significance import ENOUGH
from conceptlens.wording import counted, joined

MIN_SHARE = 0.02  # of the number of labelled objects


def rule(results: Results) -> Iterator[Statement]:
    evaluation = results.evaluation
    if evaluation is None or evaluation.detections.empty:
        return
    false = evaluation.false_detections
    false = false[false["error"] == "background"]
    if false["image"].nunique() < ENOUGH or len(false) < MIN_SHARE * len(evaluation.objects):
        return
    commonest = false["concept"].value_counts().head(3)
    images = counted(false["image"].nunique(), "image")
    text = f"The model reports {counted(len(false), 'object')} where the labels have none."
    detail = (
        f"They lie in {images}, with scores from {evaluation.min_score:.3g} on, "
        f"and include {joined([f'{count:,} of `{name}`' for name, count in commonest.items()])}. "
        f"{KINDS['background'].advice}"
    )
    yield Statement(text, detail, DetectionCrops("background"), concepts=commonest.index.tolist())


KIND = Kind("false detections", "predictions", rule, view="errors", anchor="false-detections", tone="bad")
