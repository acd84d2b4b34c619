"""A layer mixes two concepts."""

from collections.abc import Iterator

from conceptlens.findings.finding import Kind, SamplePairs, Statement
from conceptlens.findings.results import Results
from conceptlens.wording import counted


def rule(results: Results) -> Iterator[Statement]:
    twice = results.labelled_twice
    for each in results.best.confusions:
        first, second = each.concepts
        detail = (
            f"{each.overlap.value:.0%} of `{first}` samples are nearer to `{second}` than to their own "
            f"concept ({each.overlap.interval}), and {each.reverse.value:.0%} the other way round. "
            f"Shuffled labels give {each.overlap.control:.0%} and {each.reverse.control:.0%}, "
            "and concepts that are apart 0%. "
        )
        if each.name and each.name.text:
            detail += f"What these samples have in common: {each.name.text}. "
        if both := int((twice["concept"].isin(each.concepts) & twice["other"].isin(each.concepts)).sum()):
            detail += f"Both labels are on {counted(both, 'region')} at once. "
        detail += "If the model must tell them apart, add examples that do."
        text = f"In `{results.best_layer}`, `{first}` and `{second}` look alike."
        yield Statement(
            text, detail, SamplePairs(each.pairs.tolist()), results.best_layer, each.concepts, each.rows
        )


KIND = Kind("confusion", "layer", rule, view="confusions", most=3, tone="bad")
