"""Concepts that are near chance in a layer that tells the others apart."""

from collections.abc import Iterator

from conceptlens.findings.finding import Bars, Kind, Statement
from conceptlens.findings.results import Results
from conceptlens.stats.intervals import Estimate
from conceptlens.stats.significance import ENOUGH
from conceptlens.wording import listing


def rule(results: Results) -> Iterator[Statement]:
    best, table = results.best, results.best.concepts
    at_chance = table["precision"] <= 1.5 * table["precision_control"] + 0.02
    weak = table[(table["groups"] >= ENOUGH) & at_chance & (table["precision_high"] < best.precision.low)]
    if weak.empty or not best.learned:
        return
    weak = weak.sort_values("precision_high")
    concepts = weak["concept"].tolist()
    text = f"`{best.layer}` hardly tells {listing(concepts)} from other concepts."
    detail = (
        f"On average {weak['precision'].mean():.0%} of such a sample's {results.k} nearest neighbours show "
        f"the same concept. Chance gives {weak['precision_control'].mean():.0%}, and all concepts together "
        f"reach {best.precision.value:.0%}. For small objects, try a larger input size."
    )
    figures = weak[["precision", "precision_low", "precision_high", "precision_control"]].head(5).to_numpy()
    bars = [(concept, Estimate(*line)) for concept, line in zip(concepts, figures, strict=False)]
    yield Statement(text, detail, Bars([*bars, ("All concepts", best.precision)]), best.layer, concepts)


KIND = Kind("weak concepts", "layer", rule, view="concepts")
