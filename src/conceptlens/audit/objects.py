"""Checks a study's boxes and instance masks against the cells that its fit has kept."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy import ndimage

from conceptlens.audit import boxes as geometry
from conceptlens.audit.inspector import Inspector, LabelVerdicts, train
from conceptlens.audit.labels import LISTED, Shortlist, StudyLabels
from conceptlens.audit.relocating import ImageFault, better_box, image_fault
from conceptlens.audit.result import Action, Kind, Suspect
from conceptlens.audit.scenes import FOLDS, Cells, Objects, Scene
from conceptlens.data import masks
from conceptlens.data.dataset import Rle
from conceptlens.failures.predicted import PredictedBoxes
from conceptlens.progress import track
from conceptlens.stats.indexing import members, stratified
from conceptlens.stats.significance import ENOUGH

#: What the check learns from at most. All images are judged.
TRAINING_LABELS, TRAINING_IMAGES = 8000, 1000
LISTED_BOX = 0.05  # a lower score does not pay for the search for a better box
SMALLEST_CELLS = 1.0  # that an object covers before the layers alone can make it a likely suspect
MOST_PREDICTIONS = 300  # in an image


def training_images(labels: StudyLabels, seed: int) -> np.ndarray:
    """A bounded choice of labelled images that has the rare concepts and every fold."""
    judged = np.flatnonzero(labels.judged)
    counts = np.bincount(labels.image_of[judged], minlength=len(labels.images))
    most = min(TRAINING_IMAGES, max(int(TRAINING_LABELS / counts[counts > 0].mean()), 2 * FOLDS))
    if np.count_nonzero(counts) <= most:
        return np.flatnonzero(counts)
    chosen = labels.image_of[judged[stratified(labels.concepts[judged], most, seed)]]
    labelled = np.flatnonzero(counts)
    return np.union1d(chosen, labelled[np.unique(labels.folds[labelled], return_index=True)[1]])


def check_objects(
    labels: StudyLabels, cells_of: Callable[[int], Cells], predicted: PredictedBoxes | None
) -> Iterator[Suspect]:
    scene_of, seed = _scenes(labels, predicted), labels.spaces.seed
    chosen, shortlist = training_images(labels, seed), Shortlist()
    inspector = train(
        [scene_of(image) for image in chosen], lambda at: cells_of(chosen[at]), labels.families, seed
    )
    for image in track(range(len(labels.images)), "Checking labels", len(labels.images)):
        scene, cells = scene_of(image), cells_of(image)
        taken = np.empty((0, 4))
        if len(scene.labels):
            verdicts = inspector.labels(scene, cells)
            fault = image_fault(inspector.folds[scene.fold], scene, cells, verdicts.log_likelihoods)
            if fault and fault.probability >= 0.5:
                yield _whole_image(labels, image, fault)
                continue
            found = list(_single_labels(labels, image, inspector, scene, cells, verdicts, shortlist))
            yield from found
            moved = [each.box for each in found if each.action == "move" and each.score >= 0.5]
            taken = np.reshape(moved, (-1, 4)) / labels.extents[image]
        proposed, by_predictions = inspector.unlabelled(scene, cells)
        free = geometry.iou(proposed.boxes, taken).max(1, initial=0) < 0.5
        for at in np.flatnonzero((proposed.scores >= LISTED) & free):
            yield labels.suspect(
                "missing",
                "add",
                image,
                (),
                proposed.scores[at],
                suggested=proposed.concepts[at],
                box=proposed.boxes[at] * labels.extents[image],
                evidence=("layers", "predictions") if by_predictions[at] else ("layers",),
            )


def _single_labels(
    labels: StudyLabels,
    image: int,
    inspector: Inspector,
    scene: Scene,
    cells: Cells,
    verdicts: LabelVerdicts,
    shortlist: Shortlist,
) -> Iterator[Suspect]:
    """At most one suspect for each label: its likeliest fault."""
    evidence = ("layers",) if scene.predicted is None else ("layers", "predictions")
    covered = geometry.sides(scene.labels.boxes).prod(1) * cells.fine[..., 0].size
    kind: Kind
    action: Action
    for at, label in enumerate(labels.judged_in(image)):
        swapped, misplaced, on_nothing = verdicts.swapped[at], verdicts.misplaced[at], verdicts.on_nothing[at]
        misplaced *= misplaced >= LISTED_BOX
        score, suggested, box = max(swapped, misplaced, on_nothing), None, None
        if not shortlist.admits(score):
            continue
        known = covered[at] >= SMALLEST_CELLS and labels.group_counts[scene.labels.concepts[at]] >= ENOUGH
        if score == swapped:
            kind, action, suggested = "class", "relabel", verdicts.suggested[at]
        elif score == misplaced:
            kind, action = "box", "move"
            box = better_box(inspector.folds[scene.fold], scene, cells, at) * labels.extents[image]
        else:
            kind, action = "spurious", "remove"
        yield labels.suspect(
            kind,
            action,
            image,
            [label],
            score,
            suggested=suggested,
            box=box,
            may_be_likely=known,
            evidence=evidence,
        )


def _whole_image(labels: StudyLabels, image: int, fault: ImageFault) -> Suspect:
    here, extent = labels.in_image[image], labels.extents[image]
    if fault.shift is None:
        return labels.suspect(
            "spurious", "remove", image, here, fault.probability, cause="other image", evidence=("layers",)
        )
    right, down = (fault.shift * extent[:2]).round(1).tolist()
    moved = (labels.boxes[here] + [right, down, right, down]).clip(0, extent)
    return labels.suspect(
        "box",
        "shift",
        image,
        here,
        fault.probability,
        box=np.append(moved[:, :2].min(0), moved[:, 2:].max(0)),
        cause="shifted image",
        shift=(right, down),
        evidence=("layers",),
    )


def _scenes(labels: StudyLabels, predicted: PredictedBoxes | None) -> Callable[[int], Scene]:
    seen = np.zeros(len(labels.images), bool)
    if predicted is not None:
        table = predicted.table.sort_values("score", ascending=False, kind="stable")
        images, concepts = (
            labels.folder.image_numbers(table["image"]),
            pd.Index(labels.names).get_indexer(table["concept"]),
        )
        known = (images >= 0) & (concepts >= 0)
        corners = table[["x0", "y0", "x1", "y1"]].to_numpy(float) / labels.extents[images]
        scores = table["score"].to_numpy(float)
        everything = Objects(corners.clip(0, 1), concepts, scores.clip(0) / scores.max(initial=1))[known]
        in_image = members(images[known], len(labels.images))
        # A results file for one split says nothing of the images in the others.
        seen[images[images >= 0]] = True

    def scene_of(image: int) -> Scene:
        here, (width, height) = labels.in_image[image], labels.extents[image, :2].astype(int).tolist()
        judged, others = labels.judged_in(image), here[~labels.judged[here]]
        ignored = Objects.certain(labels.shares(others), labels.concepts[others])
        if isinstance(void := labels.images["void"].iat[image], bytes):
            ignored = Objects.joined(ignored, _void_boxes(Rle(size=[height, width], counts=void)))
        return Scene(
            (height, width),
            int(labels.folds[image]),
            Objects.certain(labels.shares(judged), labels.concepts[judged]),
            ignored,
            everything[in_image[image][:MOST_PREDICTIONS]] if seen[image] else None,
        )

    return scene_of


def _void_boxes(void: Rle) -> Objects:
    """The void's solid parts. The thin outlines that some data sets leave around objects hide nothing."""
    step = max(1, max(void["size"]) // 200)
    coarse = masks.decode(void)[::step, ::step]
    parts, _ = ndimage.label(coarse)
    solid = [
        [columns.start, rows.start, columns.stop, rows.stop]
        for rows, columns in ndimage.find_objects(parts)
        if coarse[rows, columns].mean() > 0.4
    ]
    return Objects.certain(
        np.reshape(solid, (-1, 4)) / np.tile(coarse.shape[::-1], 2), np.full(len(solid), -1)
    )
