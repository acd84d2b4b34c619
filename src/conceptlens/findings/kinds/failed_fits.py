"""A layer in which many fits fail."""

from collections.abc import Iterator

import numpy as np

from conceptlens.findings.finding import Kind, Statement, Tiles
from conceptlens.findings.layers import MANY_FAILURES, many_failures
from conceptlens.findings.results import Results
from conceptlens.wording import listing


def rule(results: Results) -> Iterator[Statement]:
    bad = many_failures(results)
    if bad.empty:
        return
    worst = bad.loc[bad["failed"].idxmax()]
    layer, share = worst["layer"], worst["failed"] / (worst["samples"] - worst["too_small"])
    text = f"{share:.0%} of the fits failed in `{layer}`, so its figures leave them out."
    detail = (
        f"A fit fails when no direction in the layer finds the mask. At least {MANY_FAILURES:.0%} did in "
        f"{listing(bad['layer'].tolist())}. Try a larger input size, a finer layer, or the default recipe."
    )
    rows = np.flatnonzero(~results.folder.fits(layer).ok).tolist()
    yield Statement(text, detail, Tiles(rows), layer, rows=rows)


KIND = Kind("failed fits", "layer", rule, view="concepts", tone="bad")
