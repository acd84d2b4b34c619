"""What the findings about suspect labels share."""

from collections import Counter
from collections.abc import Iterable, Sequence

from conceptlens.audit.check import suspect_rows
from conceptlens.audit.result import Kind, Suspect
from conceptlens.findings.finding import Statement, Tiles
from conceptlens.findings.results import Results
from conceptlens.wording import joined


def likely(results: Results, kind: Kind) -> list[Suspect]:
    """Those about single objects."""
    return [each for each in results.label_check.select(kind) if each.likely and each.cause == "object"]


def commonest(phrases: Iterable[str]) -> str:
    """`12 × a, 3 × b and 1 × c, among others.`"""
    counts = Counter(phrases)
    parts = [f"{count:,} × {phrase}" for phrase, count in counts.most_common(3)]
    return joined(parts) + (", among others." if len(counts) > 3 else ".")


def about_labels(results: Results, suspects: Sequence[Suspect], text: str, detail: str) -> Statement:
    """With the suspects' samples as its evidence."""
    captions = {
        row: f"{each.concept}\n→ {each.suggested}" if each.suggested else each.concept
        for row, each in zip(suspect_rows(results.folder, suspects), suspects, strict=True)
        if row >= 0
    }
    rows, concepts = list(captions), list(dict.fromkeys(each.concept for each in suspects))
    return Statement(
        text, detail, Tiles(rows, list(captions.values())) if rows else None, None, concepts, rows
    )
