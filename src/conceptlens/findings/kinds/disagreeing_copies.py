"""Copies of one image whose labels disagree."""

from collections.abc import Iterator

from conceptlens.findings.finding import Kind, Statement
from conceptlens.findings.results import Results
from conceptlens.findings.suspects import about_labels, commonest, likely
from conceptlens.wording import counted


def rule(results: Results) -> Iterator[Statement]:
    if not (found := likely(results, "copy")):
        return
    count = len({each.image for each in found})
    text = f"{counted(count, 'image')} {'is' if count == 1 else 'are'} labelled differently from a copy."
    detail = commonest(
        f"`{each.concept}` against `{each.suggested}`"
        if each.annotation_ids
        else f"`{each.concept}` in one only"
        for each in found
    )
    yield about_labels(results, found, text, f"{detail} Give the copies the same labels, or keep one.")


KIND = Kind("disagreeing copies", "labels", rule, view="labels", anchor="copy")
