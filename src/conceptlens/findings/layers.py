"""What the findings about whole layers share."""

from conceptlens.analysis.results import Analysis
from conceptlens.findings.finding import Bars

MANY_FAILURES = 0.1  # of a layer's fits


def retrieval_sentence(analysis: Analysis) -> str:
    precision = analysis.best.precision
    return (
        f"In `{analysis.best_layer}`, {precision.value:.0%} of a sample's {analysis.k} nearest neighbours "
        f"show the same concept ({precision.interval}); chance gives {precision.control:.0%}."
    )


def layer_bars(analysis: Analysis) -> Bars:
    return Bars([(layer.layer, layer.precision) for layer in analysis.layers.values()])
