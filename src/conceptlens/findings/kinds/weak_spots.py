"""The model fails more often on a slice than on the rest of its concept."""

from collections.abc import Iterator

from conceptlens.findings.finding import Kind, Statement, Tiles
from conceptlens.findings.results import Results
from conceptlens.wording import counted


def rule(results: Results) -> Iterator[Statement]:
    for spot in (each for each in results.weak_spots or [] if each.significant):
        rate = getattr(spot, spot.failure)
        verb = "misses" if spot.failure == "misses" else "mislabels"
        these, rest = f"`{spot.title}`", f"other `{spot.concept}` objects"
        if spot.concept is None:
            these, rest = "the outliers", "the same concepts' other objects"
        text = f"The model {verb} {rate.value:.0%} of {these}, against {rate.control:.0%} of {rest}."
        detail = f"The rate rests on {counted(spot.objects, 'object')} ({rate.interval}). "
        if spot.failure == "misses":
            verdict = "accounts" if spot.size_explains else "does not account"
            detail += f"Their size alone predicts {spot.size_rate:.0%}, so size {verdict} for it. "
        if spot.confused_with:
            detail += f"It most often takes them for `{spot.confused_with}`. "
        detail += "Collect or augment more examples like these."
        rows = spot.rows.tolist()
        concepts = [spot.concept] if spot.concept else []
        yield Statement(text, detail, Tiles(rows), spot.layer, concepts, rows)


KIND = Kind("weak spot", "predictions", rule, view="weak_spots", most=5, tone="bad")
