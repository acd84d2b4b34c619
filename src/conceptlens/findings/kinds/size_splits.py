"""One sentence for all concepts that a layer splits by the size of their objects alone."""

from collections.abc import Iterator

from conceptlens.findings.finding import Kind, Parts, Statement
from conceptlens.findings.results import Results
from conceptlens.stats.significance import ANSWER, ENOUGH, significant
from conceptlens.wording import listing


def rule(results: Results) -> Iterator[Statement]:
    tested = int((results.best.concepts["groups"] >= ENOUGH).sum())
    splits = results.best.explained_splits.get("size", {}).values()
    sure = [parts for parts in splits if significant(parts[0].p_value, ANSWER, tested)]
    if not sure:
        return
    sure.sort(key=lambda parts: parts[0].p_value)
    concepts = [parts[0].concept for parts in sure]
    text = f"In `{results.best_layer}`, small and large objects of {listing(concepts)} look different."
    detail = "Their size alone tells these clusters apart. That is usual, and a reason to test both sizes."
    rows = [int(row) for part in sure[0] for row in part.members[:3]]
    yield Statement(text, detail, Parts(sure[0]), results.best_layer, concepts, rows)


KIND = Kind("size", "layer", rule, view="sub_concepts")
