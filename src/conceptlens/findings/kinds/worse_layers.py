"""A layer that has lost what an earlier one knew about the concepts."""

from collections.abc import Iterator

from conceptlens.findings.finding import Kind, Statement
from conceptlens.findings.layers import layer_bars
from conceptlens.findings.results import Results


def rule(results: Results) -> Iterator[Statement]:
    table = results.ranking.dropna(subset="worse_than").sort_values("precision")
    for layer, earlier in zip(table["layer"], table["worse_than"], strict=True):
        late, early = results.layers[layer].precision, results.layers[earlier].precision
        text = f"`{layer}` tells the concepts apart worse than the earlier `{earlier}`."
        detail = (
            f"{late.value:.0%} of a sample's nearest neighbours show the same concept ({late.interval}), "
            f"against {early.value:.0%}; chance gives {late.control:.0%}. The later layer may be specialised "
            "for its task, or bypassed by a shortcut."
        )
        yield Statement(text, detail, layer_bars(results), layer)


KIND = Kind("worse layer", "layer", rule, view="layers", most=2, tone="bad")
