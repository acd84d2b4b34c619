"""A detector's AP, its kinds of error, and which objects it finds, misses or takes for something else."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from conceptlens.failures.evaluation import BOX, LABELLED_BOX, PREDICTED_BOX, Evaluation
from conceptlens.failures.predicted import PredictedBoxes
from conceptlens.failures.scores import tide
from conceptlens.failures.scores.matching import MIN_IOU, match, overlaps
from conceptlens.failures.scores.precision import best_f1_score, precision_by_class
from conceptlens.failures.scores.tables import concept_table, confusion_table, object_table
from conceptlens.failures.truth import Truth
from conceptlens.wording import counted

# COCO's AP counts this many detections of a class in an image, and TIDE this many of all classes.
MAX_DETECTIONS = 100


def judge_boxes(truth: Truth, predicted: PredictedBoxes, min_score: float | None) -> Evaluation:
    labels = truth.regions[truth.regions["concept"].isin(predicted.concepts)].reset_index(drop=True)
    detections = _surest_first(truth, predicted.table)
    single = ~(labels["crowd"] | labels["difficult"]).to_numpy(bool)
    concepts = pd.Index(sorted(labels.loc[single, "concept"].unique()))
    classes = concepts.get_indexer(detections["concept"])
    label_classes = np.where(single, concepts.get_indexer(labels["concept"]), -1)

    pairs = overlaps(labels, detections, tide.BACKGROUND_IOU)
    pairs["same"] = (
        labels["concept"].to_numpy()[pairs["label"]] == detections["concept"].to_numpy()[pairs["detection"]]
    )
    claims = match(labels, detections, pairs[pairs["same"]])
    hits = np.where(claims < 0, 0, np.where(single[claims], 1, -1)).astype(np.int8)
    hits[~detections["concept"].isin(predicted.concepts).to_numpy()] = -1
    pairs = pairs[single[pairs["label"]]]
    errors = tide.classify(pairs, len(detections))

    counted_hits = np.where(_within_limit(labels, detections, ["image", "concept"])[:, None], hits, -1)
    precision = precision_by_class(classes, counted_hits, np.bincount(label_classes[single]))
    top = _within_limit(labels, detections, ["image"])
    costs = tide.costs(errors[top], classes[top], hits[top, 0], claims[top, 0], label_classes)

    scores = detections["score"].to_numpy()
    threshold = best_f1_score(scores, hits[:, 0], int(single.sum())) if min_score is None else min_score
    pairs = pairs.assign(claim=claims[pairs["detection"], 0], sure=scores[pairs["detection"]] >= threshold)
    reasons = _reasons(pairs)
    objects = object_table(truth, _with_outcomes(labels, detections, reasons))
    detections = _with_errors(labels, detections, errors, hits[:, 0], reasons)
    false = detections[detections["error"].notna() & (scores >= threshold)]
    counts = {**false["error"].value_counts(), "miss": (objects["error"] == "miss").sum()}
    kinds = [(kind, costs[kind], int(counts.get(kind, 0))) for kind in tide.KINDS]
    return Evaluation(
        task="detection",
        value=float(precision.mean()),
        source=predicted.source,
        images=truth.images[["image", "split", "group"]],
        concepts=concept_table(pd.Series(precision.mean(1), concepts), objects, false["concept"]),
        confusions=confusion_table(objects.assign(count=1)),
        objects=objects,
        detections=detections,
        hits=counted_hits.astype(np.int8),
        kinds=pd.DataFrame(kinds, columns=["kind", "cost", "count"]),
        min_score=threshold,
        ap50=float(precision[:, 0].mean()),
        notes=tuple(_notes(labels, threshold, min_score is None)),
    )


def _surest_first(truth: Truth, detections: pd.DataFrame) -> pd.DataFrame:
    """Equal scores are ordered by their images' ids, as in pycocotools: their order changes the AP."""
    ids = pd.to_numeric(truth.images["image_id"], errors="coerce")
    images = pd.Index(truth.images["image"].to_numpy()[np.argsort(ids.to_numpy(float), kind="stable")])
    place = images.get_indexer(detections["image"])
    order = np.lexsort((place, -detections["score"].to_numpy(float)))
    ordered = detections.iloc[order[place[order] >= 0]]
    return ordered[["image", "concept", "score", *BOX]].reset_index(drop=True)


def _is_dense(labels: pd.DataFrame, by: list[str]) -> bool:
    return bool(labels.groupby(by).size().max() > MAX_DETECTIONS)


def _within_limit(labels: pd.DataFrame, detections: pd.DataFrame, by: list[str]) -> np.ndarray:
    """The detections that count. Where the labels exceed the limit, it would punish a perfect detector."""
    return (detections.groupby(by).cumcount() < MAX_DETECTIONS).to_numpy() | _is_dense(labels, by)


def _reasons(pairs: pd.DataFrame) -> pd.DataFrame:
    """For each object that has one, the pair that best tells its fate. `error` is "" for a found object.

    A detection that found nothing speaks only of the object that it overlaps most.
    """
    own, free = pairs["claim"] == pairs["label"], (pairs["claim"] < 0) & pairs["sure"]
    free &= pairs["iou"] == pairs.groupby("detection")["iou"].transform("max")
    close = pairs["iou"] >= MIN_IOU
    fates = {
        "": own & pairs["sure"],
        "class": free & close & ~pairs["same"],
        "location": free & ~close & pairs["same"],
        "miss": own,  # detected, but with too low a score
    }
    candidates = [pairs[fits].sort_values("detection").assign(error=error) for error, fits in fates.items()]
    return pd.concat(candidates).drop_duplicates("label").drop_duplicates("detection")


def _with_outcomes(labels: pd.DataFrame, detections: pd.DataFrame, reasons: pd.DataFrame) -> pd.DataFrame:
    behind = detections.iloc[reasons["detection"]].set_axis(reasons["label"]).reindex(labels.index)
    reasons = reasons.set_index("label").reindex(labels.index)
    return labels.assign(
        missed=reasons["error"] != "",
        taken_for=behind["concept"].where(reasons["error"] == "class"),
        error=reasons["error"].astype(object).where(reasons["error"].notna(), "miss"),
        score=behind["score"],
        iou=reasons["iou"],
        **{name: behind[corner] for name, corner in zip(PREDICTED_BOX, BOX, strict=True)},
    )


def _with_errors(
    labels: pd.DataFrame,
    detections: pd.DataFrame,
    errors: pd.DataFrame,
    hits: np.ndarray,
    reasons: pd.DataFrame,
) -> pd.DataFrame:
    """A detection that tells an object's fate says the same as that object, whatever TIDE would call it."""
    kind = errors["kind"].to_numpy(object, copy=True)
    kind[hits != 0] = None
    label = np.where(hits == 0, errors["label"], -1)
    iou = np.where(hits == 0, errors["iou"], np.nan)
    label[reasons["detection"]], iou[reasons["detection"]] = reasons["label"], reasons["iou"]
    kind[reasons.loc[reasons["error"] == "class", "detection"]] = "class"
    on = labels[["concept", *BOX]].reindex(label).set_axis(["on", *LABELLED_BOX], axis=1)
    return detections.assign(error=kind, iou=iou).join(on.reset_index(drop=True))


def _notes(labels: pd.DataFrame, min_score: float, chosen: bool) -> Iterator[str]:
    why = ", which gives the best F1" if chosen else ""
    yield f"An object counts as found at a box IoU of {MIN_IOU}, and from a score of {min_score:.3g} on{why}."
    if replaced := labels["box_replaced"].sum():
        yield f"For {counted(replaced, 'annotation')}, the mask's box replaces a `bbox` that contradicts it."
    if _is_dense(labels, ["image", "concept"]):
        yield (
            f"An image holds more than {MAX_DETECTIONS} objects of one concept, so the AP counts all "
            f"detections. pycocotools stops at {MAX_DETECTIONS} unless its `maxDets` is raised."
        )
