"""Turns accepted decisions into edits, once each has been found to be about labels that are still there."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath

import numpy as np

from conceptlens.audit.decisions import Decision
from conceptlens.audit.labels import as_box
from conceptlens.audit.rejected import SAME_OBJECT, overlap
from conceptlens.audit.result import KINDS, Suspect, suspect_id
from conceptlens.data.dataset import Box, LabelledImage, Region
from conceptlens.data.writing.base import Originals
from conceptlens.data.writing.edits import Addition, Change, Edits, box_of, clipped, covers_a_pixel
from conceptlens.errors import ConceptLensError, unknown
from conceptlens.store.folder import StudyFolder
from conceptlens.wording import counted

SAME_SIDE = 0.51  # pixels: a box may have been rounded on its way through a file


@dataclass(frozen=True)
class Plan:
    edits: tuple[Edits, ...]
    counts: dict[str, int]  # of the decisions that are applied, by kind
    by_hand: tuple[Suspect, ...]  # regions of masks that a person must repaint
    overruled: tuple[Suspect, ...]  # by an earlier decision on the same label


class _Outdated(Exception):
    """Says what has changed since the decision was made."""


class LabelsNow:
    """Finds a decision's image and annotations among the labels on disk."""

    def __init__(self, folder: StudyFolder, images: Iterable[LabelledImage], names: Iterable[str]) -> None:
        self._by_name = {image.name: image for image in images}
        self._by_digest: dict[str | None, list[LabelledImage]] = defaultdict(list)
        for image in self._by_name.values():
            self._by_digest[image.digest].append(image)
        self._fitted_digests = dict(zip(folder.images["image"], folder.images["digest"], strict=True))
        self._fitted_masks = defaultdict(set)
        for line in folder.regions[folder.regions["image"].isin(list(names))].itertuples():
            self._fitted_masks[line.image, line.concept, tuple(line.box)].add(line.mask)

    def image(self, decision: Decision) -> LabelledImage:
        """A report leaves out the folders of an absolute name. The image's content then identifies it."""
        name = unicodedata.normalize("NFC", decision.suspect.image)
        seen = decision.image_digest or self._fitted_digests.get(name)
        namesakes = [each for each in self._by_digest[seen] if PureWindowsPath(each.name).name == name]
        image = self._by_name.get(name) or (namesakes[0] if len(namesakes) == 1 else None)
        if image is None:
            raise _Outdated("the labels have no such image, or it cannot be read")
        if image.digest != seen:
            raise _Outdated("it is another picture now")
        return image

    def regions(self, suspect: Suspect, image: LabelledImage) -> list[Region]:
        """In the order of `annotation_ids`."""
        found = (
            self._one(suspect, image) if len(suspect.annotation_ids) == 1 else self._several(suspect, image)
        )
        for region in found:
            fitted = self._fitted_masks.get((image.name, region.concept, box_of(region)))
            if fitted and region.mask["counts"] not in fitted:
                raise _Outdated(f"annotation {region.id} has another outline now")
        return found

    def _one(self, suspect: Suspect, image: LabelledImage) -> list[Region]:
        """By its concept and box. Its id may be a line's number, which changes when another line goes."""
        box = suspect.labelled_box or (None if suspect.action in ("move", "shift") else suspect.box)

        def is_meant(region: Region) -> bool:
            in_place = box is not None and np.abs(np.subtract(box_of(region), box)).max() < SAME_SIDE
            return region.concept == suspect.concept and (in_place or _names(suspect, image, [region]))

        meant = list(filter(is_meant, image.regions))
        same_id = [region for region in meant if str(region.id) == str(suspect.annotation_ids[0])]
        if not same_id and len(meant) != 1:
            raise _Outdated(f"annotation {suspect.annotation_ids[0]} is no longer this `{suspect.concept}`")
        return (same_id or meant)[:1]

    def _several(self, suspect: Suspect, image: LabelledImage) -> list[Region]:
        by_id = defaultdict(list)
        for region in image.regions:
            by_id[str(region.id)].append(region)
        ids = list(map(str, suspect.annotation_ids))
        found = [by_id[id].pop(0) for id in ids if by_id[id]]
        if len(found) < len(ids) or not _names(suspect, image, found):
            raise _Outdated(f"annotations {', '.join(ids[:4])} are no longer what they were")
        return found


def _names(suspect: Suspect, image: LabelledImage, regions: Sequence[Region]) -> bool:
    """A suspect's id is a hash of its labels' content."""
    labels = [(region.concept, as_box(box_of(region))) for region in regions]
    return suspect.id == suspect_id(suspect.kind, image.name, image.digest, labels)


def _placed(box: Box, image: LabelledImage) -> Box:
    if not covers_a_pixel(box, image.size):
        raise ConceptLensError(
            f"The box {list(box)} covers no pixel of {image.name}, which is {image.size[1]} wide and "
            f"{image.size[0]} high. Give x0, y0, x1, y1 in pixels."
        )
    return clipped(box, image.size)


def _addition(decision: Decision, image: LabelledImage) -> Addition:
    suspect = decision.suspect
    proposed = suspect.suggested or suspect.concept
    added = Addition(decision.new_concept or proposed, _placed(decision.new_box or suspect.box, image))
    for region in image.regions:
        as_proposed = region.concept == proposed and overlap(box_of(region), suspect.box) >= SAME_OBJECT
        as_decided = region.concept == added.concept and overlap(box_of(region), added.box) >= 0.9
        if not region.crowd and (as_proposed or as_decided):
            raise _Outdated(f"the `{region.concept}` that was missing is annotation {region.id} now")
    return added


def _shifted(region: Region, shift: tuple[float, float], image: LabelledImage) -> Change:
    x0, y0, x1, y1 = np.add(box_of(region), np.tile(shift, 2)).tolist()
    if not covers_a_pixel((x0, y0, x1, y1), image.size):
        return Change(region, removed=True)
    return Change(region, box=(x0, y0, x1, y1), shifted=True)


def _changes(decision: Decision, regions: list[Region], image: LabelledImage) -> list[Change]:
    suspect, concept, box = decision.suspect, decision.new_concept, decision.new_box
    if suspect.action == "shift":
        return [_shifted(region, suspect.shift or (0, 0), image) for region in regions]
    removed = []
    if suspect.kind == "twice":  # the first goes, unless the reviewer has chosen its concept
        gone, kept = regions[::-1] if regions[0].concept == concept != regions[1].concept else regions
        removed, regions = [Change(gone, removed=True)], [kept]
    elif suspect.action == "remove" and (len(regions) > 1 or not (concept or box)):
        return [Change(region, removed=True) for region in regions]
    if suspect.action == "relabel":
        concept = concept or suspect.suggested
    if suspect.action == "move":
        box = box or suspect.box
    concept = None if concept == regions[0].concept else concept
    if not concept and not box:
        return removed
    return [*removed, Change(regions[0], concept, box and _placed(box, image))]


def _merged(earlier: Change | None, later: Change) -> Change | None:
    """Both changes, or None if they contradict each other. A box of its own outranks its image's shift."""
    if earlier is None or earlier == later:
        return later
    other_concept = earlier.concept and later.concept and earlier.concept != later.concept
    other_box = earlier.box and later.box and earlier.box != later.box and earlier.shifted == later.shifted
    if other_concept or other_box or earlier.removed != later.removed:
        return None
    placing = later if later.box and (earlier.shifted or not earlier.box) else earlier
    return replace(placing, concept=earlier.concept or later.concept)


def plan(folder: StudyFolder, originals: Originals, decisions: Sequence[Decision]) -> Plan:
    """Of decisions that contradict each other, the first holds. One outdated decision refuses them all."""
    now = LabelsNow(folder, originals.images, {each.suspect.image for each in decisions})
    concepts, images = originals.concepts, {}
    changes: dict[str, dict[int, Change]] = defaultdict(dict)  # by image, and by the region's identity
    additions: dict[str, list[Addition]] = defaultdict(list)
    counts: Counter[str] = Counter()
    by_hand, overruled, outdated = [], [], []
    for decision in decisions:
        suspect = decision.suspect
        if suspect.action == "repaint":
            by_hand.append(suspect)
            continue
        _check_possible(decision, concepts, originals)
        try:
            image = now.image(decision)
            if suspect.action == "add":
                additions[image.name].append(_addition(decision, image))
            else:
                wanted, so_far = _changes(decision, now.regions(suspect, image), image), changes[image.name]
                merged = [_merged(so_far.get(id(each.region)), each) for each in wanted]
                if merged and not any(merged):
                    overruled.append(suspect)
                    continue
                so_far.update({id(each.region): each for each in merged if each})
        except _Outdated as reason:
            outdated.append(f"\n  {suspect.image}: {reason}")
            continue
        images[image.name] = image
        counts[suspect.kind] += 1
    if outdated:
        raise ConceptLensError(
            f"Nothing was written, because the labels have changed since the review, which outdates "
            f"{counted(len(outdated), 'decision')}:{''.join(outdated[:5])}\nRun `conceptlens run` again, "
            "load the decisions into the new report, and download them again. Those that still fit are kept."
        )
    edits = [
        Edits(image, tuple(changes[name].values()), tuple(additions[name])) for name, image in images.items()
    ]
    edited = tuple(each for each in edits if each.changes or each.additions)
    return Plan(edited, {kind: counts[kind] for kind in KINDS}, tuple(by_hand), tuple(overruled))


def _check_possible(decision: Decision, concepts: Sequence[str], originals: Originals) -> None:
    suspect = decision.suspect
    used = decision.new_concept or {
        "relabel": suspect.suggested,
        "add": suspect.suggested or suspect.concept,
    }.get(suspect.action)
    if used and used not in concepts:
        raise unknown("concept", used, concepts)
    if originals.dataset.kind == "classes" and (
        decision.new_box or suspect.action in ("add", "move", "shift")
    ):
        raise ConceptLensError(
            f"A decision gives {suspect.image} a box, but these labels give each image a class and have no "
            "boxes. Give the study that the decisions were made for."
        )
