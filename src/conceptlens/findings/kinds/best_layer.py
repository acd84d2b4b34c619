"""The layer that tells the concepts apart best."""

from collections.abc import Iterator

from conceptlens.findings.finding import Kind, Statement
from conceptlens.findings.layers import layer_bars, many_failures, retrieval_sentence
from conceptlens.findings.results import Results
from conceptlens.wording import listing


def rule(results: Results) -> Iterator[Statement]:
    best = results.best
    if not best.learned:
        return
    others = [layer for layer in results.layers.values() if layer is not best]
    failing = set(many_failures(results)["layer"])
    close = [
        each.layer
        for each in others
        if each.precision.high >= best.precision.value and each.layer not in failing
    ]
    if close:
        text = f"Trust `{best.layer}`: no layer tells the concepts apart clearly better."
    elif others:
        text = f"Trust `{best.layer}`: it tells the concepts apart best."
    else:
        text = f"`{best.layer}` tells the concepts apart better than chance."
    detail = retrieval_sentence(results) + (f" About as good: {listing(close)}." if close else "")
    yield Statement(text, detail, layer_bars(results), best.layer)


KIND = Kind("best layer", "layer", rule, view="layers", tone="good")
