"""Labels whose object looks like another concept."""

from collections.abc import Iterator

from conceptlens.findings.finding import Kind, Statement
from conceptlens.findings.results import Results
from conceptlens.findings.suspects import about_labels, commonest, likely
from conceptlens.wording import counted


def rule(results: Results) -> Iterator[Statement]:
    if not (found := likely(results, "class")):
        return
    noun = "labelled region" if results.folder.data.kind == "semantic" else "label"
    text = f"{counted(len(found), noun)} {'looks' if len(found) == 1 else 'look'} wrong."
    detail = commonest(f"`{each.concept}` looks like `{each.suggested}`" for each in found)
    if confirmed := sum("encoder" in each.evidence for each in found):
        detail += f" The naming encoder, which is independent of the model, agrees on {confirmed}."
    detail += " An odd object can have a right label: look before you change it."
    yield about_labels(results, found, text, detail)


KIND = Kind("suspect labels", "labels", rule, view="labels", anchor="class")
