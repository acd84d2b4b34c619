"""Boxes and masks that lie beside their object."""

from collections.abc import Iterator

from conceptlens.findings.finding import Kind, Statement
from conceptlens.findings.results import Results
from conceptlens.findings.suspects import about_labels, commonest, likely
from conceptlens.wording import counted


def rule(results: Results) -> Iterator[Statement]:
    if found := likely(results, "box"):
        verb = "does not fit its object" if len(found) == 1 else "do not fit their objects"
        detail = commonest(f"`{each.concept}`" for each in found) + " Each has a proposed box to accept."
        yield about_labels(results, found, f"{counted(len(found), 'label')} {verb}.", detail)


KIND = Kind("misplaced labels", "labels", rule, view="labels", anchor="box")
