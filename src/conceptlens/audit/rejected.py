"""Keeps suspects that the user has rejected from coming back."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from conceptlens.audit.result import Suspect, Suspects
from conceptlens.data.dataset import Box
from conceptlens.store.folder import StudyFolder
from conceptlens.store.rejections import Rejection, read_rejections, write_rejections

#: Two boxes with this IoU are taken for the same object. The report's script holds the same number.
SAME_OBJECT = 0.5


def overlap(first: Box, second: Box) -> float:
    """IoU."""
    width = min(first[2], second[2]) - max(first[0], second[0])
    height = min(first[3], second[3]) - max(first[1], second[1])
    if width <= 0 or height <= 0:
        return 0.0
    areas = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (first, second))
    return width * height / (areas - width * height)


def is_proposal(suspect: Suspect) -> bool:
    """Whether it is known by a proposed box, which moves a little with each refit and so changes its id."""
    return suspect.action in ("add", "repaint")


def without_rejected(folder: StudyFolder, suspects: Suspects) -> Suspects:
    rejections = read_rejections(folder.path)
    ids, boxes = {each.id for each in rejections}, defaultdict(list)
    for each in rejections:
        if each.box:
            boxes[each.kind, each.image, each.concept].append(each.box)

    def is_rejected(suspect: Suspect) -> bool:
        near = boxes.get((suspect.kind, suspect.image, suspect.concept), []) if is_proposal(suspect) else []
        return suspect.id in ids or any(overlap(suspect.box, box) >= SAME_OBJECT for box in near)

    return replace(suspects, items=tuple(each for each in suspects.items if not is_rejected(each)))


def remember(folder: StudyFolder, rejected: Sequence[Suspect], accepted: Iterable[Suspect]) -> None:
    """Adds `rejected` to the study's list. To accept a suspect later takes it off again."""
    before = {each.id: each for each in read_rejections(folder.path)}
    now = before | {
        each.id: Rejection(
            each.id, each.kind, each.image, each.concept, each.box if is_proposal(each) else None
        )
        for each in rejected
    }
    for each in accepted:
        now.pop(each.id, None)
    if now != before:
        write_rejections(folder.path, now.values())
