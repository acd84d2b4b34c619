"""Checks for all files of detections: boxes in other units must not read as a poor detector."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from conceptlens.data.class_lists import ClassList
from conceptlens.data.dataset import Unusable
from conceptlens.failures import votes
from conceptlens.failures.predicted import PredictedBoxes
from conceptlens.failures.readers.class_names import pair_classes
from conceptlens.failures.scores.matching import overlaps
from conceptlens.failures.truth import Truth

# Of this many surest boxes, even a poor detector has a larger share on an object.
ENOUGH, ON_TARGET = 20, 0.2


def fit_to_labels(truth: Truth, table: pd.DataFrame) -> float:
    """The sum of each object's best IoU, whatever the classes: it compares two readings of one file."""
    pairs = overlaps(truth.regions, table)
    single = pairs[~truth.regions["crowd"].to_numpy(bool)[pairs["label"]]]
    return float(single.groupby("label")["iou"].max().sum())


def checked_boxes(
    truth: Truth,
    table: pd.DataFrame,
    images: frozenset[str],
    source: Path,
    classes: ClassList | None,
    notes: Sequence[str],
    from_zero: bool = False,
) -> PredictedBoxes:
    """`table` has `image`, `output` (the file's class), `score` and the box."""
    outputs = table["output"].unique().tolist()
    paired = pair_classes(truth, outputs, votes.of_boxes(truth, table), source, classes, from_zero)
    named = table.assign(concept=table["output"].map({each: paired.name(each) for each in outputs}))

    on_object, together = overlaps(truth.regions, named)["detection"], ["image", "concept"]
    surest = named.sort_values("score", ascending=False, kind="stable").drop_duplicates(together)
    surest = surest.reset_index().merge(truth.regions[together].drop_duplicates())["index"]
    if on_object.empty or (len(surest) >= ENOUGH and surest.isin(on_object).mean() < ON_TARGET):
        raise Unusable(
            "hardly any box lies on a labelled object", "are the units and the images the labels'?"
        )
    return PredictedBoxes(
        table=named.drop(columns="output"),
        images=images,
        concepts=paired.concepts,
        source=str(source),
        notes=(*notes, *paired.notes),
    )
