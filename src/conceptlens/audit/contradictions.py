"""Faults that the labels show by themselves: a region labelled twice, copies of an image whose labels
disagree, a box that is not around its own mask, and one of a single pixel."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from conceptlens.audit import boxes as geometry
from conceptlens.audit.labels import StudyLabels
from conceptlens.audit.result import Action, Suspect
from conceptlens.audit.twice import same_regions
from conceptlens.data import masks
from conceptlens.data.dataset import Rle
from conceptlens.stats.indexing import members

SURE, MEANT = 0.95, 0.3  # the scores of a contradiction, and of one so common that it is probably meant
SPECK = 2  # pixels
ALIGNED = 0.7  # IoU of two copies' boxes for one object
#: How much the layers doubt a label's concept, from 0 to 1, by its image and annotation id.
Doubts = Mapping[tuple[str, int | str], float]


def _doubt(labels: StudyLabels, doubts: Doubts, label: int) -> float:
    return doubts.get((labels.regions["image"].iat[label], labels.regions["annotation_id"].iat[label]), 0)


def twice(labels: StudyLabels, doubts: Doubts) -> Iterator[Suspect]:
    """The label that the layers doubt more is the one to remove, and otherwise the later one."""
    judged = np.flatnonzero(labels.judged)
    pairs, overlaps = same_regions(labels.regions.iloc[judged], same_concept=True)
    pairs = judged[pairs]
    kinds = [tuple(sorted(each)) for each in labels.concepts[pairs].tolist()]
    counts, sizes, removed = Counter(kinds), np.bincount(labels.concepts[judged]), set()
    for (keep, drop), overlap, kind in zip(pairs.tolist(), overlaps, kinds, strict=True):
        if keep in removed or drop in removed:
            continue
        if _doubt(labels, doubts, keep) > _doubt(labels, doubts, drop):
            keep, drop = drop, keep
        removed.add(drop)
        usual = len(pairs) > 0.1 * len(judged) or counts[kind] > 0.5 * sizes[list(kind)].min()
        meant = kind[0] != kind[1] and usual and len(pairs) > 3
        score = (MEANT if meant else SURE) * (0.5 + overlap / 2)
        yield labels.suspect(
            "twice",
            "remove",
            labels.image_of[drop],
            [drop, keep],
            score,
            suggested=labels.concepts[keep],
            evidence=("labels",),
        )


def boxes_off_masks(labels: StudyLabels) -> Iterator[Suspect]:
    """A box may well be larger than its mask, where it includes hidden parts. It may not cut the mask off."""
    regions = labels.regions
    outlined = np.flatnonzero(labels.judged & ~regions["from_box"].to_numpy())
    for label, line in zip(outlined, regions.iloc[outlined].itertuples(), strict=True):
        tight = np.array(masks.box(Rle(size=[line.height, line.width], counts=line.mask)), float)
        if geometry.inside(tight[None], labels.boxes[label][None] + [-2, -2, 2, 2])[0, 0] < 0.75:
            yield labels.suspect(
                "box", "move", labels.image_of[label], [label], SURE, box=tight, evidence=("labels",)
            )


def specks(labels: StudyLabels) -> Iterator[Suspect]:
    """A stray click leaves a box of a pixel or two, far below the concept's other boxes."""
    longest = geometry.sides(labels.boxes).max(1)
    for label in np.flatnonzero(labels.judged & (longest <= SPECK)):
        if np.quantile(longest[labels.concepts == labels.concepts[label]], 0.1) >= 10 * SPECK:
            yield labels.suspect(
                "spurious", "remove", labels.image_of[label], [label], SURE, evidence=("labels",)
            )


def disagreeing_copies(labels: StudyLabels, doubts: Doubts) -> Iterator[Suspect]:
    """Each copy is compared with the one of its set whose labels are the commonest, and then the most."""
    copy_sets = labels.spaces.image_groups.copy_set
    for images in members(copy_sets + 1)[1:]:
        contents = {
            image: tuple(sorted(labels.concepts[labels.judged_in(image)].tolist())) for image in images
        }
        votes = Counter(contents.values())
        doubt = {
            image: sum(_doubt(labels, doubts, each) for each in labels.judged_in(image)) for image in images
        }
        model = max(
            images,
            key=lambda image: (
                bool(contents[image]),
                votes[contents[image]],
                len(contents[image]),
                -doubt[image],
            ),
        )
        for image in images:
            if contents[image] != contents[model]:
                yield from _differences(labels, image, model)
                if len(contents[image]) > len(contents[model]):
                    yield from (each for each in _differences(labels, model, image) if each.action == "add")


def _differences(labels: StudyLabels, image: int, model: int) -> Iterator[Suspect]:
    """What `image` must change to agree with `model`, if their labels show how the two pictures line up."""
    own, theirs = labels.judged_in(image), labels.judged_in(model)
    boxes, kind = labels.shares(theirs), labels.folder.data.kind
    same_file = labels.images["digest"].iat[image] == labels.images["digest"].iat[model]
    views = [boxes] if same_file else [boxes, np.abs([1, 0, 1, 0] - boxes[:, [2, 1, 0, 3]])]
    boxes = max(views, key=lambda view: geometry.iou(view, labels.shares(own)).max(1, initial=0).sum())
    overlaps = geometry.iou(boxes, labels.shares(own))
    aligned = np.sum(overlaps.max(1, initial=0) >= ALIGNED)
    if not same_file and aligned < max(1, 0.7 * min(len(own), len(theirs))):
        return
    other = labels.images["image"].iat[model]
    relabel: Action = "repaint" if kind == "semantic" else "relabel"
    for label, box, overlap in zip(theirs, boxes, overlaps, strict=True):
        concept, here = labels.concepts[label], own[overlap >= ALIGNED]
        if len(here) and concept not in labels.concepts[here]:
            about, action, proposed = [own[overlap.argmax()]], relabel, None
        elif kind == "objects" and overlap.max(initial=0) < 0.3:
            about, action, proposed = [], "add", box * labels.extents[image]
        else:
            continue
        yield labels.suspect(
            "copy",
            action,
            image,
            about,
            SURE,
            suggested=concept,
            box=proposed,
            other_image=other,
            evidence=("labels",),
        )
