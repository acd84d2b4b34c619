"""What the findings about whole layers share."""

from pandas import DataFrame

from conceptlens.analysis.results import Analysis
from conceptlens.findings.finding import Bars
from conceptlens.stats.significance import ENOUGH

MANY_FAILURES = 0.1  # of a layer's fits


def retrieval_sentence(analysis: Analysis) -> str:
    precision = analysis.best.precision
    return (
        f"In `{analysis.best_layer}`, {precision.value:.0%} of a sample's {analysis.k} nearest neighbours "
        f"show the same concept ({precision.interval}); chance gives {precision.control:.0%}."
    )


def many_failures(analysis: Analysis) -> DataFrame:
    """The lines of the ranking for the layers in which many fits failed."""
    table = analysis.ranking
    many = table["failed"] >= MANY_FAILURES * (table["samples"] - table["too_small"])
    return table[many & (table["failed"] >= ENOUGH)]


def layer_bars(analysis: Analysis) -> Bars:
    return Bars([(layer.layer, layer.precision) for layer in analysis.layers.values()])
