"""Labels that lie on no object."""

from collections.abc import Iterator

from conceptlens.findings.finding import Kind, Statement
from conceptlens.findings.results import Results
from conceptlens.findings.suspects import about_labels, commonest, likely
from conceptlens.wording import counted


def rule(results: Results) -> Iterator[Statement]:
    if found := likely(results, "spurious"):
        text = f"{counted(len(found), 'label')} {'lies' if len(found) == 1 else 'lie'} on no object."
        detail = commonest(f"`{each.concept}`" for each in found) + " Look at each, and remove it."
        yield about_labels(results, found, text, detail)


KIND = Kind("spurious labels", "labels", rule, view="labels", anchor="spurious")
