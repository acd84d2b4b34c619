"""Predictions in other units, for other images or with other class ids must not read as a poor detector.

`pairs` is what `analysis.matching.touching` gives for the labels and the detections.
"""

from dataclasses import replace

import pandas as pd

from conceptlens.errors import ConceptLensError
from conceptlens.failures.classes import counted_from, swapped
from conceptlens.failures.detections import FORM, DetectionTable
from conceptlens.failures.matching import touching
from conceptlens.store.folder import StudyFolder
from conceptlens.wording import listing

MEND = "Give a results file with the label file's category ids, or with a `category_name` in each entry."
# Of this many surest boxes, even a poor detector has a larger share on an object.
ENOUGH, ON_TARGET = 20, 0.2


def with_checked_ids(
    folder: StudyFolder, found: DetectionTable, pairs: pd.DataFrame
) -> tuple[DetectionTable, pd.DataFrame]:
    """Reads classes that are places among the categories, and refuses any other numbering."""
    table, notes = found.table, list(found.notes)
    if places := counted_from(folder, table["id"], _best(pairs)):
        start, concepts = places
        table = table.assign(concept=concepts)
        pairs = pairs.assign(detected=concepts.to_numpy()[pairs["detection"]])
        notes.append(f"The predicted classes are not the labels' ids: they count categories from {start}.")
    if others := swapped(_best(pairs)):
        examples = ", ".join(f"`{concept}` as `{others[concept]}`" for concept in list(others)[:3])
        raise ConceptLensError(
            f"The classes of {found.source} are numbered differently from the labels: it mostly detects "
            f"{examples}. {MEND}"
        )
    if (
        unknown := set(table["concept"].unique())
        - found.concepts
        - {name for _, name in folder.data.categories}
    ):
        notes.append(f"The predictions have classes that the labels lack: {listing(sorted(unknown))}.")
    return replace(found, table=table, notes=notes), pairs


def check_file(labels: pd.DataFrame, found: DetectionTable, pairs: pd.DataFrame) -> None:
    table = found.table
    if found.concepts.isdisjoint(classes := sorted(table["concept"].unique())):
        raise ConceptLensError(
            f"No class of {found.source} is a concept of the study: {listing(classes)}. {MEND}"
        )

    as_corners = table.assign(width=table["width"] - table["x"], height=table["height"] - table["y"])
    if (as_corners[["width", "height"]] >= 0).all(axis=None):
        fit, corner_fit = (_best(each)["iou"].sum() for each in (pairs, touching(labels, as_corners)))
        if corner_fit > 1.1 * fit:
            raise ConceptLensError(f"The boxes of {found.source} are corners, [x0, y0, x1, y1]. {FORM}")

    sample = ["image", "concept"]
    surest = table.sort_values("score", ascending=False, kind="stable").drop_duplicates(sample)
    surest = surest.reset_index().merge(labels[sample].drop_duplicates())["index"]
    if pairs.empty or (len(surest) >= ENOUGH and surest.isin(pairs["detection"]).mean() < ON_TARGET):
        raise ConceptLensError(
            f"Hardly any box of {found.source} lies on a labelled object. Boxes are [left, top, width, "
            "height] in the pixels of the original image, and image ids are those of the study's label file."
        )


def _best(pairs: pd.DataFrame) -> pd.DataFrame:
    """The best detection on each object."""
    return pairs[~pairs["crowd"]].drop_duplicates("label")
