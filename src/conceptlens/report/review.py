"""The suspects that a report holds for review, with their pictures. `static/study/suspects.js` reads them."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain, zip_longest
from typing import Any

import numpy as np
from PIL import Image

from conceptlens.audit.decisions import FORMAT, VERSION
from conceptlens.audit.rejected import SAME_OBJECT
from conceptlens.audit.result import Suspect
from conceptlens.files import digest
from conceptlens.findings.results import Results
from conceptlens.progress import track
from conceptlens.report.page import thumbnail
from conceptlens.report.pictures import Unavailable, fitted_image
from conceptlens.report.privacy import file_name
from conceptlens.store.folder import StudyFolder

MOST = 5000  # suspects in one report
WEAK = 0.3  # a score
MOST_WEAK = 100  # of each kind
OTHER_LABELS = 300  # drawn on one image
SCENE_SIDES = (512, 1280)
BYTES_PER_PIXEL = 0.07  # of a photograph as text, per pixel of the square around it
QUALITY = 68
CLOSE_UP_SIDE = 448
SHARP = 56  # an object with fewer pixels in the scene gets a close-up, if its image has more
CONTEXT = 4  # how many times the object's size a close-up shows

Json = dict[str, Any]


@dataclass(frozen=True)
class Review:
    payload: Json
    size: int  # in bytes, about
    likely_left_out: int
    less_certain_left_out: int


def make_review(results: Results, examples: dict[str, list[int]], budget: int) -> Review:
    """Takes images, with their suspects, in the order of need until they fill `budget` bytes."""
    folder, ranked = results.folder, results.label_check.items
    by_image: dict[str, list[Suspect]] = defaultdict(list)
    for suspect in _by_need(ranked):
        by_image[suspect.image].append(suspect)
    side = int(np.clip((budget / BYTES_PER_PIXEL / max(len(by_image), 1)) ** 0.5, *SCENE_SIDES))
    regions = folder.regions[folder.regions["image"].isin(list(by_image))]
    lines = {
        line.image: line for line in folder.images[folder.images["image"].isin(list(by_image))].itertuples()
    }
    labels = defaultdict(list)
    for region in regions.itertuples():
        labels[region.image].append(region)
    images: list[Json] = []
    records: dict[str, Json] = {}
    size = 0
    pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
    try:
        jobs = [(lines[name], labels[name], suspects) for name, suspects in by_image.items()]
        parts = pool.map(partial(_one_image, folder, side), jobs)
        for image, suspects in track(parts, "Picturing suspects", len(jobs)):
            if size + (more := len(repr((image, suspects)))) > budget:
                break
            size += more
            records |= {each["id"]: each | {"scene": len(images)} for each in suspects}
            images.append(image)
    finally:
        pool.shutdown(cancel_futures=True)
    payload = {
        "format": FORMAT,
        "version": VERSION,
        "sameObject": SAME_OBJECT,
        "storageKey": f"conceptlens decisions {digest(os.fsencode(folder.path))}",
        "labelKind": folder.data.kind,
        "concepts": sorted(
            {*results.concepts, *(name for _, name in folder.data.categories)}, key=str.casefold
        ),
        "examples": list(examples.items()),
        "images": images,
        "suspects": [records[each.id] for each in ranked if each.id in records],
    }
    left_out = Counter(each.likely for each in ranked if each.id not in records)
    return Review(payload, size, left_out[True], left_out[False])


def _by_need(ranked: Sequence[Suspect]) -> list[Suspect]:
    """The kinds take turns, so that thousands of one kind do not crowd out the few of another."""
    lists: dict[bool, dict[str, list[Suspect]]] = {True: defaultdict(list), False: defaultdict(list)}
    for suspect in ranked:
        own = lists[suspect.likely][suspect.kind]
        if suspect.score >= WEAK or len(own) < MOST_WEAK:
            own.append(suspect)
    likely = filter(None, chain(*zip_longest(*lists[True].values())))
    others = filter(None, chain(*zip_longest(*lists[False].values())))
    return [*likely, *others][:MOST]


def _one_image(
    folder: StudyFolder, side: int, job: tuple[Any, list[Any], list[Suspect]]
) -> tuple[Json, list[Json]]:
    line, regions, suspects = job
    size = np.array([line.width, line.height])
    scale = min(1, side / size.max())
    windows = {each.id: window for each in suspects if (window := _close_up_window(each, size, scale))}
    try:
        needed = [min(1, CLOSE_UP_SIDE / max(x1 - x0, y1 - y0)) for x0, y0, x1, y1 in windows.values()]
        picture = fitted_image(folder.image_file(line), max([scale, *needed]))
    except Unavailable:
        picture, windows = None, {}
    ids = {str(id) for each in suspects for id in each.annotation_ids}
    own = [each for each in regions if str(each.annotation_id) in ids]
    others = [each for each in regions if str(each.annotation_id) not in ids][:OTHER_LABELS]
    outlined = folder.data.kind != "classes"
    image = {
        "name": file_name(line.image),
        "digest": line.digest,
        "size": size.tolist(),
        "picture": picture and thumbnail(picture, side, QUALITY),
        "labels": [_label(each, outlined) for each in own] + [_label(each, False) for each in others],
    }
    records = [_record(each) for each in suspects]
    for record in records:
        if picture and (window := windows.get(record["id"])):
            record["closeUp"] = {"box": window, "picture": _close_up(picture, window, size)}
    return image, records


def _close_up_window(suspect: Suspect, size: np.ndarray, scale: float) -> list[int] | None:
    corners = np.reshape([suspect.box, suspect.labelled_box or suspect.box], (4, 2))
    extent = max(np.ptp(corners, axis=0).max(), 32)
    if scale > 0.75 or extent * scale >= SHARP:
        return None
    centre, reach = (corners.min(0) + corners.max(0)) / 2, CONTEXT * extent * np.array([0.75, 0.5])
    start, end = (centre - reach).clip(0, size - 1), (centre + reach).clip(1, size)
    return np.concatenate([np.floor(start), np.ceil(end)]).astype(int).tolist()


def _close_up(picture: Image.Image, window: list[int], size: np.ndarray) -> str:
    left, top, right, bottom = np.rint(window * np.tile(picture.size / size, 2)).astype(int).tolist()
    return thumbnail(
        picture.crop((left, top, max(right, left + 1), max(bottom, top + 1))), CLOSE_UP_SIDE, QUALITY
    )


def _label(region: Any, with_mask: bool) -> list[Any]:
    """Id, concept, box, and the mask if it is wanted and more than the box."""
    mask = [region.mask.decode()] if with_mask and not region.from_box else []
    return [str(region.annotation_id), region.concept, region.box.round(1).tolist(), *mask]


def _record(suspect: Suspect) -> Json:
    """Ids are text, because they may exceed JavaScript's numbers."""
    fields = ("id", "kind", "action", "cause", "concept", "suggested", "box", "labelled_box", "shift")
    record = {name: getattr(suspect, name) for name in (*fields, "score", "likely", "evidence")}
    record["annotation_ids"] = list(map(str, suspect.annotation_ids))
    record["other_image"] = suspect.other_image and file_name(suspect.other_image)
    return {name: value for name, value in record.items() if value is not None}
