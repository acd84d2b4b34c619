"""The sub-concepts and outliers on which a detector fails more often than on the rest of their concept."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from conceptlens.analysis.results import LayerResults
from conceptlens.failures.evaluation import Evaluation
from conceptlens.failures.rates import Failures, SliceRate, chance_by_size
from conceptlens.stats.indexing import members
from conceptlens.stats.intervals import Estimate, wilson
from conceptlens.stats.significance import ANSWER, holm, significant
from conceptlens.wording import counted

MIN_IMAGES = 5  # in a slice, and in the rest of its concept
OUTLIER_SHARE = 0.1


@dataclass(frozen=True)
class Slice:
    concept: str | None
    title: str
    objects: np.ndarray  # positions


@dataclass(frozen=True)
class WeakSpot:
    """A slice of one concept's objects, and how often the model's predictions fail on it."""

    layer: str
    concept: str | None  # None for the outliers of all concepts together
    title: str  # `car: distant`, `car: outliers`
    rows: np.ndarray  # the slice's samples, those with failures first
    objects: int
    misses: Estimate  # control: the rate on the concept's other objects
    confusions: Estimate  # found, but under another label; control as above
    size_rate: float  # the miss rate that object size alone predicts for the slice
    p_value: float  # corrected for the number of slices tested
    significant: bool
    confused_with: str | None = None
    failure: Literal["misses", "confusions"] = "misses"  # the rate that `p_value` is about

    @property
    def size_explains(self) -> bool:
        """Whether the objects' size is enough to account for this many misses."""
        return self.size_rate >= self.misses.low


def find_weak_spots(layer: LayerResults, outcomes: Evaluation) -> tuple[list[WeakSpot], list[str]]:
    """Every slice of the layer, worst first, and notes. A slice has its sub-concept's name, if any."""
    objects = outcomes.objects[outcomes.objects["row"] >= 0]
    objects = objects[layer.usable[objects["row"]]]
    slices = list(_slices(layer, objects))
    tested = (
        f"{counted(len(slices), 'slice')} of `{layer.layer}` tested for weak spots. A slice is a "
        f"sub-concept, or the most unusual {OUTLIER_SHARE:.0%} of a concept, in {MIN_IMAGES} images or more."
    )
    return _ranked(layer.layer, slices, objects) if slices else [], [tested]


def weak_spot_table(spots: list[WeakSpot]) -> pd.DataFrame:
    """X_control is the rate on the concept's other objects."""
    rates = [
        f"{kind}{part}" for kind in ("misses", "confusions") for part in ("", "_low", "_high", "_control")
    ]
    before = ["title", "concept", "layer", "objects"]
    after = ["confused_with", "size_rate", "size_explains", "failure", "p_value", "significant"]
    lines = [
        [
            *(getattr(spot, name) for name in before),
            *spot.misses,
            *spot.confusions,
            *(getattr(spot, name) for name in after),
            spot.rows.tolist(),
        ]
        for spot in spots
    ]
    return pd.DataFrame(lines, columns=[*before, *rates, *after, "rows"])


def _slices(layer: LayerResults, objects: pd.DataFrame) -> Iterator[Slice]:
    of_sample = members(objects["row"].to_numpy(), len(layer.usable))
    images, of_concept = objects["image"].to_numpy(), objects.groupby("concept").indices

    def inside(concept: str, rows: np.ndarray) -> np.ndarray:
        """The objects of these samples, or none if too little of the concept is left to compare them with."""
        positions = np.concatenate([np.empty(0, int), *(of_sample[row] for row in rows)])
        rest = np.setdiff1d(of_concept.get(concept, positions), positions, assume_unique=True)
        return positions if len(set(images[rest])) >= MIN_IMAGES else positions[:0]

    outliers = [
        Slice(
            concept,
            f"{concept}: outliers",
            inside(concept, rows.to_numpy()[: int(OUTLIER_SHARE * len(rows))]),
        )
        for concept, rows in layer.outliers.groupby("concept")["row"]
    ]
    outliers = [each for each in outliers if len(each.objects)]
    slices = [Slice(sub.concept, sub.title, inside(sub.concept, sub.members)) for sub in layer.sub_concepts]
    slices += outliers
    if len(outliers) > 1:
        slices.append(
            Slice(None, "outliers of all concepts", np.concatenate([each.objects for each in outliers]))
        )
    return (each for each in slices if len(set(images[each.objects])) >= MIN_IMAGES)


def _ranked(layer: str, slices: list[Slice], objects: pd.DataFrame) -> list[WeakSpot]:
    """Significant slices first, by the strength of their evidence."""
    concepts, images = (pd.factorize(objects[column])[0] for column in ("concept", "image"))
    missed = objects["missed"].to_numpy()
    kinds = [
        Failures(failed, concepts, images) for failed in (missed, objects["taken_for"].notna().to_numpy())
    ]
    by_size = chance_by_size(missed, objects["area"].to_numpy(), concepts)
    rates = [[kind.test(each.objects) for kind in kinds] for each in slices]
    raw = np.array([[rate.p_value for rate in pair] for pair in rates])
    corrected = holm(raw.ravel()).reshape(raw.shape).min(1)
    spots = []
    for number in np.argsort(raw.min(1), kind="stable"):
        each, (misses, confusions) = slices[number], rates[number]
        here = objects.iloc[each.objects]
        failing = here.groupby("row", sort=False)["missed"].mean().sort_values(ascending=False, kind="stable")
        taken_for = here["taken_for"].value_counts()
        # Every confusion is a miss too. Where they are the stronger evidence, they say more.
        confused = confusions.p_value < 1 and confusions.p_value <= misses.p_value
        spots.append(
            WeakSpot(
                layer=layer,
                concept=each.concept,
                title=each.title,
                rows=failing.index.to_numpy(),
                objects=len(here),
                misses=_estimate(misses),
                confusions=_estimate(confusions),
                size_rate=float(by_size[each.objects].mean()),
                p_value=float(corrected[number]),
                significant=bool(significant(corrected[number], ANSWER)),
                confused_with=taken_for.index[0] if len(taken_for) and each.concept else None,
                failure="confusions" if confused else "misses",
            )
        )
    return spots


def _estimate(rate: SliceRate) -> Estimate:
    return Estimate(*wilson(rate.rate, rate.effective), rate.others)
