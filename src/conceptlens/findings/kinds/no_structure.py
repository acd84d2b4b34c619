"""No layer tells the concepts apart."""

from collections.abc import Iterator

from conceptlens.analysis.scores import LEAST_SKILL
from conceptlens.findings.finding import Kind, Statement
from conceptlens.findings.layers import layer_bars, retrieval_sentence
from conceptlens.findings.results import Results
from conceptlens.stats.significance import ENOUGH


def rule(results: Results) -> Iterator[Statement]:
    best, judged = results.best.precision, (results.best.concepts["groups"] >= ENOUGH).sum()
    surely_low = best.high < best.control + 2 * LEAST_SKILL * (1 - best.control)
    if judged >= 2 and surely_low and not any(layer.learned for layer in results.layers.values()):
        # Where the model's outputs are known, they say what it has learned, and may well be right.
        text = (
            "None of the layers that were studied tells these labels apart."
            if results.judged
            else "The model has learned little about these labels: no layer tells them apart."
        )
        advice = (
            " So the layers give no sub-concepts, look-alikes or suspect labels. Check that the right "
            "weights were loaded, and see `conceptlens check` for misplaced masks."
        )
        yield Statement(text, retrieval_sentence(results) + advice, layer_bars(results), results.best_layer)


KIND = Kind("no structure", "layer", rule, view="layers", tone="bad")
