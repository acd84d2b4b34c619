"""Right labels that look wrong to the model."""

from collections.abc import Iterator

from conceptlens.findings.finding import Kind, Statement
from conceptlens.findings.results import Results
from conceptlens.findings.suspects import about_labels, commonest
from conceptlens.wording import counted

FEWEST = 3  # one or two odd objects are no news


def rule(results: Results) -> Iterator[Statement]:
    found = results.label_check.model_errors
    if len(found) < FEWEST:
        return
    text = f"In the model's layers, {counted(len(found), 'object')} look like another concept than their own."
    detail = commonest(f"`{each.concept}` looks like `{each.suggested}`" for each in found) + (
        " The naming encoder sides with their labels, so leave those as they are. They are hard examples."
    )
    yield about_labels(results, found, text, detail)


KIND = Kind("disputed labels", "layer", rule, view="labels", anchor="disputed")
