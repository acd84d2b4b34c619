"""Two evaluations of the same labelled images, measure by measure. Which changes are beyond chance?

Each measure's change is split into what each block of images adds to it. A block is a group, or several
groups where there are many. The test in `stats.sign_flips` then judges all measures together.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from conceptlens.failures.evaluation import Evaluation
from conceptlens.failures.scores.weighted import scorer
from conceptlens.failures.wording import TASKS
from conceptlens.stats.sign_flips import p_values_of_falls
from conceptlens.stats.significance import ANSWER, ENOUGH, significant

BLOCKS = 100  # at most. A score is computed again without each
COLUMNS = [
    "concept",
    "slice",
    "measure",
    "objects",
    "groups",
    "a",
    "b",
    "change",
    "low",
    "high",
    "lost",
    "gained",
]


@dataclass(frozen=True)
class Subset:
    """A slice whose recall is compared."""

    title: str
    objects: np.ndarray  # positions
    # Objects that were chosen by one model's own vectors are hard for that model in particular. The verdict
    # that would follow from this alone is not given.
    ruled_out: str | None = None


@dataclass(frozen=True)
class _Measure:
    name: str
    objects: np.ndarray  # the positions of those that it is about
    a: float
    b: float
    parts: np.ndarray  # what each block adds to b − a
    counted: bool  # whether it is a share of the objects
    concept: str | None = None
    subset: Subset | None = None


def compare_evaluations(
    a: Evaluation, b: Evaluation, subsets: Sequence[Subset], tolerance: float, seed: int = 0
) -> pd.DataFrame:
    """`COLUMNS`, with the corrected `p_value` and the `verdict`. The first line is the whole score's.

    Both evaluations must be of one `Truth`, so that their objects are the same, line by line.
    """
    groups, names = pd.factorize(b.images["group"])
    image_blocks = (np.random.default_rng(seed).permutation(len(names)) % BLOCKS)[groups]
    blocks = image_blocks[pd.Index(b.images["image"]).get_indexer(b.objects["image"])]
    flips = a.objects["missed"].to_numpy(int) - b.objects["missed"].to_numpy(
        int
    )  # −1 where B lost the object
    measures = list(_measures(a, b, subsets, image_blocks, blocks))
    object_groups = b.objects["group"].to_numpy()
    table = pd.DataFrame([_line(each, object_groups, blocks, flips) for each in measures], columns=COLUMNS)

    tested = np.flatnonzero(table["groups"] >= ENOUGH)
    p_values = np.full(len(table), np.nan)
    if len(tested):
        differences, usual = _test_statistics([measures[place] for place in tested])
        fall, rise = (p_values_of_falls(sign * differences, usual, seed) for sign in (1, -1))
        p_values[tested] = np.where(table["change"].iloc[tested] > 0, rise, fall)
    verdicts = pd.Series(np.where(table["change"] > 0, "better", "worse"), dtype="str")
    allowed = verdicts.to_numpy() != [each.subset and each.subset.ruled_out for each in measures]
    clear = significant(p_values, ANSWER) & (table["change"].abs() > tolerance) & allowed
    return table.astype({"concept": "str", "slice": "str"}).assign(
        p_value=p_values, verdict=verdicts.where(clear)
    )


def _measures(
    a: Evaluation, b: Evaluation, subsets: Sequence[Subset], image_blocks: np.ndarray, blocks: np.ndarray
) -> Iterator[_Measure]:
    found_a, found_b = (1 - each.objects["missed"].to_numpy(float) for each in (a, b))
    count, everything = image_blocks.max() + 1, np.arange(len(blocks))
    of_concept = b.objects.groupby("concept").indices

    def recall(
        name: str, objects: np.ndarray, concept: str | None = None, subset: Subset | None = None
    ) -> _Measure:
        before, after = found_a[objects], found_b[objects]
        parts = np.bincount(blocks[objects], after - before, count) / len(objects)
        return _Measure(name, objects, before.mean(), after.mean(), parts, True, concept, subset)

    if b.task == "classification":
        yield recall(b.metric, everything)
    else:
        before, after = (_without_each_block(each, list(of_concept), image_blocks) for each in (a, b))
        for column, (concept, objects) in enumerate([(None, everything), *of_concept.items()]):
            # The jackknife: a block adds its share of the change, and what the change loses without it.
            change, *without = after[:, column] - before[:, column]
            shares = np.bincount(blocks[objects], minlength=count) / len(objects)
            parts = change * shares + np.nan_to_num(change - np.array(without))
            name = TASKS[b.task].concept_score if concept else b.metric
            yield _Measure(name, objects, before[0, column], after[0, column], parts, False, concept)
        yield recall("recall", everything)
    for concept, objects in of_concept.items():
        yield recall("recall", objects, concept)
    for subset in subsets:
        if len(subset.objects):
            yield recall("recall", subset.objects, subset=subset)


def _without_each_block(evaluation: Evaluation, concepts: list[str], image_blocks: np.ndarray) -> np.ndarray:
    """(1 + blocks) × (1 + concepts): the score and the concepts' values, with all blocks and without one."""
    score, order = scorer(evaluation), pd.Index(evaluation.concepts["concept"]).get_indexer(concepts)
    results = (score((image_blocks != block).astype(float)) for block in range(-1, image_blocks.max() + 1))
    return np.array([[value, *np.append(by_concept, np.nan)[order]] for value, by_concept in results])


def _line(measure: _Measure, groups: np.ndarray, blocks: np.ndarray, flips: np.ndarray) -> list[object]:
    objects, change = measure.objects, measure.b - measure.a
    sizes = np.bincount(blocks[objects], minlength=len(measure.parts))
    residuals, used = measure.parts - change * sizes / len(objects), np.count_nonzero(sizes)
    half = (
        stdtrit(used - 1, 0.975) * np.sqrt(residuals @ residuals * used / (used - 1)) if used > 1 else np.nan
    )
    about = [measure.concept, measure.subset and measure.subset.title, measure.name]
    values = [measure.a, measure.b, change, max(change - half, -1), min(change + half, 1)]
    lost, gained = (np.count_nonzero(flips[objects] == flip) for flip in (-1, 1))
    return [*about, len(objects), len(np.unique(groups[objects])), *values, lost, gained]


def _test_statistics(measures: list[_Measure]) -> tuple[np.ndarray, np.ndarray]:
    """Blocks × measures, and the sum of squares that each would have with the usual rate of flips."""
    counted, sizes = np.array([[each.counted, len(each.objects)] for each in measures]).T
    differences = np.nan_to_num(np.stack([each.parts for each in measures], 1)) * sizes
    differences[np.abs(differences) < 1e-9] = 0
    # The root keeps one image with many lost objects from drowning several images with one each.
    differences = np.where(counted, np.sign(differences) * np.sqrt(np.abs(differences)), differences)
    usual = (differences**2).sum(0)
    recalls = np.array([each.counted and each.concept is not None for each in measures])
    if recalls.any():
        usual[recalls] = sizes[recalls] * usual[recalls].sum() / sizes[recalls].sum()
    return differences, usual
