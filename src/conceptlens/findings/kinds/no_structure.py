"""No layer tells the concepts apart."""

from collections.abc import Iterator

from conceptlens.findings.finding import Kind, Statement
from conceptlens.findings.layers import layer_bars, retrieval_sentence
from conceptlens.findings.results import Results
from conceptlens.stats.significance import ENOUGH


def rule(results: Results) -> Iterator[Statement]:
    judged = (results.best.concepts["images"] >= ENOUGH).sum()
    near_chance = results.best.precision.high < results.best.precision.control + 0.25
    if judged >= 2 and near_chance and not any(layer.learned for layer in results.layers.values()):
        text = "No layer tells these concepts apart clearly better than chance."
        advice = " Try deeper layers or a larger input size, and see `conceptlens check` for misplaced masks."
        yield Statement(text, retrieval_sentence(results) + advice, layer_bars(results), results.best_layer)


KIND = Kind("no structure", "layer", rule, view="layers", tone="bad")
