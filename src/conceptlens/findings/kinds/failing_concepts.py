"""The model fails more often on a concept than on the others."""

from collections.abc import Iterator

from conceptlens.failures.evaluation import BACKGROUND, Evaluation
from conceptlens.failures.summary import failed_objects, failing_concepts, sample_rows
from conceptlens.failures.wording import share_text
from conceptlens.findings.finding import Kind, Statement, Tiles
from conceptlens.findings.results import Results
from conceptlens.wording import joined, listing


def rule(results: Results) -> Iterator[Statement]:
    if (evaluation := results.evaluation) is None:
        return
    say = {"classification": _wrong_images, "segmentation": _wrong_pixels, "detection": _missed_objects}
    for concept in failing_concepts(evaluation):
        rows = sample_rows(failed_objects(evaluation, concept))
        yield Statement(
            *say[evaluation.task](evaluation, concept), Tiles(rows), concepts=[concept], rows=rows
        )


def _wrong_images(evaluation: Evaluation, concept: str) -> tuple[str, str]:
    inside, missed = evaluation.objects["concept"] == concept, evaluation.objects["missed"]
    text = f"The model gets {missed[inside].sum():,} of {inside.sum():,} `{concept}` images wrong."
    wrong = evaluation.confusions[evaluation.confusions["concept"] == concept].head(3)
    parts = [f"{each.count:,} for `{each.taken_for}`" for each in wrong.itertuples()]
    return text, (
        f"{_against_others(evaluation, concept)} It takes {joined(parts)}. Check the labels of these images, "
        "and collect more like them."
    )


def _missed_objects(evaluation: Evaluation, concept: str) -> tuple[str, str]:
    objects = evaluation.objects[evaluation.objects["concept"] == concept]
    errors, missed = objects["error"], objects["missed"]
    text = f"The model misses {missed.sum():,} of {len(objects):,} `{concept}` objects."
    causes = {
        "detected with too low a score": ((errors == "miss") & objects["score"].notna()).sum(),
        "with a badly placed box": (errors == "location").sum(),
        "taken for another class": (errors == "class").sum(),
    }
    detail = _against_others(evaluation, concept)
    if parts := [f"{count:,} {cause}" for cause, count in causes.items() if count]:
        detail += f" The misses include {joined(parts)}."
    if not evaluation.detections["concept"].eq(concept).any():
        return (
            text,
            f"{detail} It never detects `{concept}`: check its class names and training labels.",
        )
    return text, f"{detail} Collect more examples like these."


def _against_others(evaluation: Evaluation, concept: str) -> str:
    inside, missed = evaluation.objects["concept"] == concept, evaluation.objects["missed"]
    own, others = (share_text(missed[part].sum(), part.sum()) for part in (inside, ~inside))
    return f"That is {own}, against {others} for the other concepts."


def _wrong_pixels(evaluation: Evaluation, concept: str) -> tuple[str, str]:
    cells, values = evaluation.pixels, evaluation.concepts.set_index("concept")["value"]
    labelled, predicted = (cells.loc[cells[name] == concept, "count"] for name in ("concept", "predicted"))
    right = labelled[labelled.index.intersection(predicted.index)].sum()
    others = values.drop([concept, BACKGROUND], errors="ignore").mean()
    text = f"The model reaches an IoU of only {values[concept]:.3f} on `{concept}`."
    detail = f"The other concepts average {others:.3f}. "
    if predicted.empty:
        return (
            text,
            f"{detail}It never predicts `{concept}`: check its class names and training labels.",
        )
    detail += (
        f"It finds {share_text(right, labelled.sum())} of the `{concept}` pixels, and "
        f"{share_text(right, predicted.sum())} of those that it calls `{concept}` are right. "
    )
    if predicted.sum() <= labelled.sum():
        return (
            text,
            f"{detail}Collect more examples like these. If they are small or thin, try a larger input size.",
        )
    false = evaluation.confusions.loc[evaluation.confusions["taken_for"] == concept, "concept"].tolist()
    return text, (
        f"{detail}So it predicts too much of it, above all on {listing(false[:2])}. "
        f"Add examples in which they meet, or give `{concept}` less weight in the loss."
    )


KIND = Kind("failing concept", "predictions", rule, view="errors", most=3, tone="bad")
