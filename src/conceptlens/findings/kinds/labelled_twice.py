"""Regions that carry two labels at once."""

from collections.abc import Iterator

from conceptlens.audit.check import suspect_rows
from conceptlens.findings.finding import Kind, SamplePairs, Statement
from conceptlens.findings.results import Results
from conceptlens.findings.suspects import commonest, likely
from conceptlens.wording import counted, listing


def rule(results: Results) -> Iterator[Statement]:
    if not (found := likely(results, "twice")):
        return
    names = [sorted({each.concept, str(each.suggested)}) for each in found]
    text = f"{counted(len(found), 'region')} {'has' if len(found) == 1 else 'have'} two labels at once."
    detail = commonest(listing(pair) if len(pair) == 2 else f"`{pair[0]}` twice" for pair in names)
    pairs = list(zip(*(suspect_rows(results.folder, found, place) for place in (0, 1)), strict=True))
    yield Statement(
        text,
        f"{detail} Keep one label, unless both are meant.",
        SamplePairs(pairs),
        concepts=list(dict.fromkeys(name for pair in names for name in pair)),
        rows=list(dict.fromkeys(row for pair in pairs for row in pair)),
    )


KIND = Kind("labelled twice", "labels", rule, view="labels", anchor="twice")
