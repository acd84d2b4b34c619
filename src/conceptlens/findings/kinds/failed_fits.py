"""A layer in which many fits fail."""

from collections.abc import Iterator

import numpy as np

from conceptlens.findings.finding import Kind, Statement, Tiles
from conceptlens.findings.layers import MANY_FAILURES
from conceptlens.findings.results import Results
from conceptlens.stats.significance import ENOUGH
from conceptlens.wording import listing


def rule(results: Results) -> Iterator[Statement]:
    table = results.ranking
    bad = table[(table["failed"] >= MANY_FAILURES * table["samples"]) & (table["failed"] >= ENOUGH)]
    if bad.empty:
        return
    worst = results.layers[bad["layer"][bad["failed"].idxmax()]]
    text = (
        f"{np.mean(~worst.usable):.0%} of the fits failed in `{worst.layer}`, so its figures leave them out."
    )
    detail = (
        f"A fit fails when no direction in the layer finds the mask. At least {MANY_FAILURES:.0%} did in "
        f"{listing(bad['layer'].tolist())}. Try a larger input size, a finer layer, or the `ridge` recipe."
    )
    rows = np.flatnonzero(~worst.usable).tolist()
    yield Statement(text, detail, Tiles(rows), worst.layer, rows=rows)


KIND = Kind("failed fits", "layer", rule, view="concepts", tone="bad")
