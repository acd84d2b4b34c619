"""Regions that carry two labels at once."""

from collections import Counter
from collections.abc import Iterator

from conceptlens.findings.finding import Kind, SamplePairs, Statement
from conceptlens.findings.results import Results
from conceptlens.wording import counted, joined, listing


def rule(results: Results) -> Iterator[Statement]:
    table = results.labelled_twice
    if table.empty:
        return
    pairs = Counter(tuple(sorted(pair)) for pair in zip(table["concept"], table["other"], strict=True))
    text = f"{counted(len(table), 'region')} {'has' if len(table) == 1 else 'have'} two labels at once."
    detail = (
        joined([f"{count} × {listing(pair)}" for pair, count in pairs.most_common(3)])
        + (", among others. " if len(pairs) > 3 else ". ")
        + f"The masks have an IoU of {table['iou'].min():.2f} or more. Keep one label, unless both are meant."
    )
    concepts = list(dict.fromkeys(concept for pair, _ in pairs.most_common() for concept in pair))
    both = table[["row", "other_row"]].to_numpy()
    rows = list(dict.fromkeys(both.ravel().tolist()))
    yield Statement(text, detail, SamplePairs(both.tolist()), None, concepts, rows)


KIND = Kind("labelled twice", "labels", rule, view="labels", anchor="twice")
