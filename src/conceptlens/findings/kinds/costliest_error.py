"""The kind of error that costs a detector the most AP."""

from collections.abc import Iterator

from conceptlens.failures.summary import clearest_first, sample_rows
from conceptlens.failures.wording import KINDS
from conceptlens.findings.finding import Kind, Shares, Statement
from conceptlens.findings.results import Results
from conceptlens.stats.significance import ENOUGH

MIN_COST = 0.01


def rule(results: Results) -> Iterator[Statement]:
    evaluation = results.evaluation
    if evaluation is None or evaluation.kinds.empty or len(evaluation.objects) < ENOUGH:
        return
    kinds = evaluation.kinds.sort_values("cost", ascending=False, kind="stable")
    kind, cost = kinds["kind"].iat[0], kinds["cost"].iat[0]
    if cost < MIN_COST:
        return
    words = KINDS[kind]
    text = f"{words.title} cost the model most: {100 * cost:.1f} points of AP at IoU 0.5."
    detail = (
        f"In such an error, {words.meaning}. Without them, that AP would rise from "
        f"{evaluation.ap50:.3f} to {evaluation.ap50 + cost:.3f}. {words.advice}"
    )
    bars = [
        (KINDS[each.kind].title, each.cost / cost, f"{100 * each.cost:.1f}") for each in kinds.itertuples()
    ]
    objects = evaluation.objects[evaluation.objects["error"] == kind]
    rows = sample_rows(clearest_first(objects[objects["score"].isna()] if kind == "miss" else objects))
    yield Statement(
        text, detail, Shares(bars, "Points of AP at IoU 0.5 that each kind of error costs"), rows=rows
    )


KIND = Kind("costliest error", "predictions", rule, view="errors", anchor="kinds", tone="bad")
