"""A detector's predictions, matched to a study's labels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from conceptlens.data import masks
from conceptlens.errors import ConceptLensError
from conceptlens.failures.detections import DetectionTable, read_detections
from conceptlens.failures.matching import BOX, MIN_IOU, match, touching
from conceptlens.failures.plausibility import check_file, with_checked_ids
from conceptlens.options.report import PredictionOptions
from conceptlens.store.folder import StudyFolder
from conceptlens.wording import counted, listing

OWN = "model"
SLACK = 16  # pixels by which any box may differ from its mask's


@dataclass(frozen=True)
class Outcomes:
    # A line for each labelled object; crowd regions are none. Columns: image, concept, annotation_id, area (a
    # share of the image), missed, taken_for (a concept, or missing), row (its sample's, or -1).
    objects: pd.DataFrame
    min_score: float
    notes: list[str]


def check_predictions(options: PredictionOptions) -> None:
    """Refuses the mistakes that show without reading the predictions."""
    predictions, min_score = options.get("predictions"), options.get("min_score")
    if min_score is not None and predictions is None:
        raise ConceptLensError("--min-score is for predictions. Add --predictions.")
    if min_score is not None and not np.isfinite(min_score):
        raise ConceptLensError(f"--min-score must be a finite number, not {min_score}.")
    if isinstance(predictions, Path | str) and predictions != OWN and not Path(predictions).is_file():
        raise ConceptLensError(f"There is no file {predictions}. Give a COCO results file, or `model`.")


def outcomes(
    folder: StudyFolder,
    predictions: Path | str | Sequence[Mapping[str, Any]],
    min_score: float | None = None,
    model: Any = None,
    device: str | None = None,
) -> Outcomes:
    """`predictions` is a COCO results file or its list, or "model" for the study's own detector."""
    check_predictions({"predictions": predictions, "min_score": min_score})
    if predictions == OWN:
        from conceptlens.failures.detector import own_detections

        found = own_detections(folder, model, device)
    else:
        found = read_detections(folder, predictions)
    labels = _labels(folder, found.concepts)
    pairs = touching(labels, found.table)
    if "id" in found.table:
        found, pairs = with_checked_ids(folder, found, pairs)
    if predictions != OWN:
        check_file(labels, found, pairs)
    matches = match(labels, found.table, pairs, min_score)
    objects = labels[["image", "concept", "annotation_id", "area"]].assign(
        missed=matches.missed,
        taken_for=pd.array(matches.taken_for, dtype="str"),
        row=labels["row"],
    )
    objects = objects[~labels["crowd"]].reset_index(drop=True)
    notes = [_summary(objects, matches.min_score, min_score is None), *_doubts(labels, found), *found.notes]
    return Outcomes(objects, matches.min_score, notes)


def _labels(folder: StudyFolder, concepts: set[str]) -> pd.DataFrame:
    regions = folder.regions
    has_sample = regions.groupby("image")["key"].transform("count") > 0
    judged = regions["concept"].isin(concepts) & has_sample
    labels = regions[judged].reset_index(drop=True)
    if labels["crowd"].all():
        raise ConceptLensError(f"{folder.path} has no single objects to match: only crowd regions.")
    boxes, wrong = _boxes(labels)
    return labels.assign(**dict(zip(BOX, boxes.T, strict=True)), wrong_box=wrong)


def _boxes(labels: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The label file's own boxes, as COCO's evaluation takes them, unless they contradict their masks.

    Also returns which ones do: some converters write corners or centres into `bbox`.
    """
    corners = np.array(labels["box"].tolist(), float)
    stated = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    sizes = labels[["height", "width"]].to_numpy().tolist()
    masked = masks.coco.toBbox(
        [{"size": size, "counts": runs} for size, runs in zip(sizes, labels["mask"], strict=True)]
    )
    apart = np.abs(stated - masked) > np.maximum(np.tile(masked[:, 2:], 2) / 2, SLACK)
    wrong = apart.any(1) & ~labels["from_box"].to_numpy()
    return np.where(wrong[:, None], masked, stated), wrong


def _summary(objects: pd.DataFrame, min_score: float, chosen: bool) -> str:
    return (
        f"The predictions find {1 - objects['missed'].mean():.1%} of {counted(len(objects), 'object')}, "
        f"at a box IoU of {MIN_IOU} and from a score of {min_score:.3g} on"
        f"{', which gives the best F1' if chosen else ''}."
    )


def _doubts(labels: pd.DataFrame, found: DetectionTable) -> Iterator[str]:
    if wrong := labels["wrong_box"].sum():
        yield f"For {counted(wrong, 'annotation')}, the mask's box replaces a `bbox` that contradicts it."
    if empty := sorted(set(labels["image"].tolist()) - set(found.table["image"].unique().tolist())):
        yield (
            f"There is no prediction for {counted(len(empty), 'image')}, whose objects count as missed: "
            f"{listing(empty, 3)}."
        )
