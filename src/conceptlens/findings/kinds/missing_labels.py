"""Objects that have no label."""

from collections.abc import Iterator

import pandas as pd

from conceptlens.findings.finding import Boxes, Kind, Statement
from conceptlens.findings.results import Results
from conceptlens.findings.suspects import commonest, likely
from conceptlens.wording import counted


def rule(results: Results) -> Iterator[Statement]:
    if not (found := likely(results, "missing")):
        return
    images = counted(len({each.image for each in found}), "image")
    text = f"{counted(len(found), 'object')} in {images} {'has' if len(found) == 1 else 'have'} no label."
    detail = commonest(f"`{each.concept}`" for each in found) + (
        " A detector learns to take such objects for background, and is scored as wrong where it finds them. "
        "Each has a proposed box to accept."
    )
    lines = [(each.image, each.concept, each.score, None, *each.box) for each in found]
    table = pd.DataFrame(lines, columns=["image", "concept", "score", "on", "x0", "y0", "x1", "y1"])
    yield Statement(text, detail, Boxes(table), concepts=table["concept"].value_counts().index.tolist())


KIND = Kind("missing labels", "labels", rule, view="labels", anchor="missing")
