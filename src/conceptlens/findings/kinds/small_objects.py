"""The model misses small objects more often than larger ones of the same concepts. It is said once."""

from collections.abc import Iterator

from conceptlens.failures.wording import TASKS
from conceptlens.findings.finding import Kind, Statement, Tiles
from conceptlens.findings.results import Results


def rule(results: Results) -> Iterator[Statement]:
    small = results.weak_spots and results.weak_spots.small_objects
    if not small or not results.evaluation:
        return
    excess, unit = small.excess, TASKS[results.evaluation.task].object
    text = (
        f"The model misses {excess.rate:.0%} of the {unit}s that cover under {100 * small.limit:g}% of their "
        f"image, against {excess.expected:.0%} of the same concepts' larger ones."
    )
    detail = (
        f"That is {excess.errors:,} of {excess.objects:,} small {unit}s, and "
        f"{excess.errors / small.all_errors:.0%} of all misses. "
        "If such small ones matter, try a larger input size or tiles."
    )
    yield Statement(text, detail, Tiles(small.rows), rows=small.rows)


KIND = Kind("small objects", "predictions", rule, view="weak_spots", tone="bad", anchor="small-objects")
