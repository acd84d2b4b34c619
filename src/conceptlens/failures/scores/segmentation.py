"""A segmenter's IoU for each concept, over all pixels of all images that are not void."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from conceptlens.failures.evaluation import BACKGROUND, Evaluation
from conceptlens.failures.predicted import PredictedMasks
from conceptlens.failures.scores import pixels
from conceptlens.failures.scores.tables import concept_table, confusion_table, object_table
from conceptlens.failures.truth import Truth

VOID = -1
FOUND_FROM = 0.5  # the share of an object's pixels that must get its class

Outcome = tuple[float, float, str | None]  # an object's recall, its IoU and the class that it is taken for


class ClassMaps:
    """Draws an image's labels and predictions as flat maps of places in `classes`.

    The first classes are the judged concepts, and the background follows them. The rest are the model's
    classes that nobody labelled: on a pixel without a label they are right, and count as background.
    """

    def __init__(self, truth: Truth, predicted: PredictedMasks, concepts: frozenset[str]) -> None:
        self.predicted = predicted
        judged = sorted(concepts & predicted.concepts - {BACKGROUND})
        others = set(predicted.names.values()) - set(judged)
        self.classes = pd.Index([*judged, BACKGROUND, *sorted(others - {BACKGROUND})])
        self.background, self.has_background = len(judged), bool(others)
        self._places = np.full(max(predicted.names) + 2, self.background, np.int32)
        self._places[list(predicted.names)] = self.classes.get_indexer(list(predicted.names.values()))
        self._images = truth.images.set_index("image")
        self._rows = truth.regions.groupby("image").indices
        self._masks, self._areas = truth.regions["mask"].to_numpy(), truth.regions["area"].to_numpy()
        self.region_classes = pd.Index(judged).get_indexer(truth.regions["concept"])  # VOID if not judged

    def __call__(self, image: str) -> tuple[np.ndarray, np.ndarray, dict[int, np.ndarray]]:
        """The labelled map, the predicted map, and the pixels of each of the image's regions, by its row."""
        height, width, void = (self._images.at[image, name] for name in ("height", "width", "void"))
        labelled = np.full(height * width, self.background if self.has_background else VOID, np.int32)
        if isinstance(void, bytes):
            labelled[pixels.positions(void)] = VOID
        # Where labels overlap, the smaller object lies on top.
        rows = sorted(self._rows.get(image, ()), key=lambda row: -self._areas[row])
        regions = {row: pixels.positions(self._masks[row]) for row in rows}
        for row, inside in regions.items():
            labelled[inside] = self.region_classes[row]
        ids = pixels.resized(self.predicted.read(image), height, width).ravel(order="F")
        predicted = self._places[ids.astype(np.int64).clip(-1, len(self._places) - 1)]
        predicted[(labelled == self.background) & (predicted > self.background)] = self.background
        return labelled, predicted, regions


def judge_masks(truth: Truth, predicted: PredictedMasks, concepts: frozenset[str]) -> Evaluation:
    maps = ClassMaps(truth, predicted, concepts)
    classes, cells = maps.classes, []
    outcomes: dict[int, Outcome] = {}
    for image in truth.images["image"]:
        labelled, answered, regions = maps(image)
        cells.append(pixels.confusion_counts(labelled, answered, len(classes)))
        outcomes.update(_object_outcomes(maps, labelled, answered, regions, cells[-1]))
    true_class, predicted_class, counts = np.concatenate(cells).T
    by_image = pd.DataFrame(
        {
            "image": truth.images["image"].to_numpy().repeat([len(each) for each in cells]),
            "concept": classes[true_class],
            "predicted": classes[predicted_class],
            "count": counts,
        }
    )
    ious = pd.Series(pixels.class_ious(true_class, predicted_class, counts, len(classes)), classes)
    # In a study of some concepts only, the pixels without a label are more than the background.
    scores_background = truth.only is None and (true_class == maps.background).any()
    ious = ious.iloc[: maps.background + int(scores_background)].dropna()

    found = pd.DataFrame.from_dict(outcomes, "index", columns=["recall", "iou", "taken_for"]).sort_index()
    objects = object_table(
        truth, truth.regions.join(found.assign(missed=found["recall"] < FOUND_FROM), how="inner")
    )
    wrong = by_image["predicted"].where(true_class != predicted_class)
    notes = []
    if not maps.has_background and truth.kind == "objects":
        notes.append("The model has no class for the background, so pixels without a label are not judged.")
    return Evaluation(
        task="segmentation",
        value=float(ious.mean()),
        source=predicted.source,
        images=truth.images[["image", "split", "group"]],
        concepts=concept_table(ious, objects),
        confusions=confusion_table(by_image.assign(taken_for=wrong)),
        objects=objects,
        pixels=by_image,
        notes=tuple(notes),
    )


def _object_outcomes(
    maps: ClassMaps,
    labelled: np.ndarray,
    predicted: np.ndarray,
    regions: dict[int, np.ndarray],
    cells: np.ndarray,
) -> Iterator[tuple[int, Outcome]]:
    """Each judged region's row, with its outcome.

    The objects of one class share the image's false pixels of that class in proportion to their areas, so
    the IoU of a class's only object is that of the class in this image.
    """
    true_class, predicted_class, counts = cells.T
    class_pixels = np.bincount(true_class, counts, len(maps.classes))
    false_pixels = np.bincount(predicted_class, counts * (true_class != predicted_class), len(maps.classes))
    for row, inside in regions.items():
        own = maps.region_classes[row]
        if own == VOID:
            continue
        visible = inside[labelled[inside] == own]
        answers = np.bincount(predicted[visible if len(visible) else inside], minlength=len(maps.classes))
        recall = answers[own] / answers.sum()
        iou = recall / (1 + false_pixels[own] / max(class_pixels[own], 1))
        commonest = answers.argmax()
        confused = recall < FOUND_FROM and commonest not in (own, maps.background)
        yield row, (recall, iou, maps.classes[commonest] if confused else None)
