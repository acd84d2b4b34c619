"""A detector's predictions, matched to a study's labels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from conceptlens.analysis.matching import BOX, MIN_IOU, match, touching
from conceptlens.errors import ConceptLensError
from conceptlens.pipeline.classes import counted_from, swapped
from conceptlens.pipeline.detections import Detections, read_detections
from conceptlens.pipeline.wording import counted, listing
from conceptlens.store.folder import StudyFolder

OWN = "model"
DOUBTFUL_RECALL = 0.1
MEND = "Give a results file with the label file's category ids, or with a `category_name` in each entry."


@dataclass(frozen=True)
class Outcomes:
    # A line for each labelled object; crowd regions are none. Columns: image, concept, annotation_id, area (a
    # share of the image), missed, taken_for (a concept, or missing), row (its sample's, or -1).
    objects: pd.DataFrame
    min_score: float
    notes: list[str]


def outcomes(
    folder: StudyFolder,
    predictions: Path | str,
    min_score: float | None = None,
    model: Any = None,
    device: str | None = None,
) -> Outcomes:
    """`predictions` is a COCO results file, or "model" for the output of the study's own detector."""
    if min_score is not None and not np.isfinite(min_score):
        raise ConceptLensError(f"--min-score must be a finite number, not {min_score}.")
    if predictions == OWN:
        from conceptlens.pipeline.detector import own_detections

        found = own_detections(folder, model, device)
    else:
        found = read_detections(folder, Path(predictions))
    labels = _labels(folder, found.concepts)
    found, pairs = _fitted(folder, found, touching(labels, found.table))
    matches = match(labels, found.table, pairs, min_score)
    objects = labels[["image", "concept", "annotation_id", "area"]].assign(
        missed=matches.missed,
        taken_for=pd.array(matches.taken_for, dtype="str"),
        row=pd.Index(folder.samples["key"]).get_indexer(labels["key"]),
    )
    objects = objects[~labels["crowd"]].reset_index(drop=True)
    notes = [_summary(objects, matches.min_score, min_score is None), *_doubts(objects, found), *found.notes]
    return Outcomes(objects, matches.min_score, notes)


def _labels(folder: StudyFolder, concepts: set[str]) -> pd.DataFrame:
    regions = folder.regions
    judged = regions["concept"].isin(concepts) & regions["image"].isin(folder.samples["image"])
    labels = regions[judged].drop(columns=["height", "width"]).reset_index(drop=True)
    if labels["crowd"].all():
        raise ConceptLensError(f"{folder.path} has no single objects to match: only crowd regions.")
    corners = np.array(labels["box"].tolist(), float)
    labels[BOX] = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    return labels


def _fitted(folder: StudyFolder, found: Detections, pairs: pd.DataFrame) -> tuple[Detections, pd.DataFrame]:
    """Boxes in other units, or classes numbered in another way, must not read as a detector that fails."""
    if pairs.empty:
        raise ConceptLensError(
            f"No box of {found.source} lies on a labelled object. Boxes are [x, y, width, height] in the "
            "pixels of the original image, and image ids are those of the study's label file."
        )
    table, notes = found.table, list(found.notes)
    if "id" in table and (places := counted_from(folder, table["id"], _best(pairs))):
        start, concepts = places
        table = table.assign(concept=concepts)
        pairs = pairs.assign(detected=concepts.to_numpy()[pairs["detection"]])
        notes.append(
            f"The predicted classes are not the labels' ids: they count the categories from {start}."
        )
    classes = sorted(table["concept"].unique())
    if found.concepts.isdisjoint(classes):
        raise ConceptLensError(
            f"No class of {found.source} is a concept of the study: {listing(classes)}. {MEND}"
        )
    if others := swapped(_best(pairs)):
        examples = ", ".join(f"`{concept}` as `{others[concept]}`" for concept in list(others)[:3])
        raise ConceptLensError(
            f"The classes of {found.source} are numbered differently from the labels: it mostly detects "
            f"{examples}. {MEND}"
        )
    if unknown := sorted(set(classes) - found.concepts - {name for _, name in folder.data.categories}):
        notes.append(f"The predictions have classes that the labels lack: {listing(unknown)}.")
    return replace(found, table=table, notes=notes), pairs


def _best(pairs: pd.DataFrame) -> pd.DataFrame:
    """The best detection on each object."""
    return pairs[~pairs["crowd"]].drop_duplicates("label")


def _summary(objects: pd.DataFrame, min_score: float, chosen: bool) -> str:
    return (
        f"The predictions find {1 - objects['missed'].mean():.1%} of {counted(len(objects), 'object')}, "
        f"at a box IoU of {MIN_IOU} and from a score of {min_score:.3g} on"
        f"{', which gives the best F1' if chosen else ''}."
    )


def _doubts(objects: pd.DataFrame, found: Detections) -> Iterator[str]:
    if 1 - objects["missed"].mean() < DOUBTFUL_RECALL:
        yield "So few objects are found that the predictions may be for other images, or in other units."
    if empty := objects["image"][~objects["image"].isin(found.table["image"])].unique().tolist():
        yield (
            f"There is no prediction for {counted(len(empty), 'image')}, whose objects count as missed: "
            f"{listing(empty, 3)}."
        )
