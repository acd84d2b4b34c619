"""A folder with a picture for each image, whose pixels are the predicted classes."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from conceptlens.data import class_lists, id_maps
from conceptlens.data.class_lists import ClassList
from conceptlens.data.dataset import Request, Unusable
from conceptlens.data.folders import relative_name, walk
from conceptlens.failures import votes
from conceptlens.failures.evaluation import BACKGROUND
from conceptlens.failures.predicted import PredictedMasks
from conceptlens.failures.readers import image_names
from conceptlens.failures.readers.class_names import pair_classes
from conceptlens.failures.truth import Truth
from conceptlens.wording import counted

FORM = (
    "A predicted mask is a PNG file with its image's name, whose pixels are class ids. For masks in colour, "
    "give --classes a CSV file of name,r,g,b."
)
SUFFIXES = {".png", ".tif", ".tiff", ".bmp"}
ENDING = re.compile(r"[_.-](mask|seg|pred(iction|icted)?|labels?|labelIds)$", re.IGNORECASE)
VOID_IDS = {255, 65535}
MAX_CLASSES = 4096


def recognises(folder: Path) -> bool:
    return any(walk(folder, SUFFIXES))


def read(truth: Truth, folder: Path, classes: ClassList | None) -> PredictedMasks:
    if truth.regions["from_box"].all():
        raise Unusable("the labels are boxes, which say too little to judge predicted masks")
    files, outside = _files(truth, folder)
    if classes is None and (found := class_lists.find(folder, Request())).names:
        classes = found
    colours = classes.colours if classes else {}

    def read_ids(image: str) -> np.ndarray:
        return id_maps.read_ids(files[image], colours, not colours)

    sizes, outputs, resized = truth.images.set_index("image")[["height", "width"]], set(), 0
    for image in files:
        ids = read_ids(image)
        outputs |= set(_present(ids, files[image]))
        resized += ids.shape != tuple(sizes.loc[image])

    notes = [*image_names.outside_note(outside, "mask"), *image_names.unjudged_note(truth, files)]
    if resized:
        notes.append(f"Stretched to the size of the image: {counted(resized, 'predicted mask')}.")
    predicted = PredictedMasks(
        read=read_ids,
        names={},
        images=frozenset(files),
        concepts=truth.concepts,
        source=str(folder),
        notes=tuple(notes),
    )
    if len(truth.concepts) == 1 and not classes and len(outputs - {0}) <= 1:  # white on black
        return replace(predicted, names=dict.fromkeys(outputs, min(truth.concepts)) | {0: BACKGROUND})
    named = (classes.names if classes else truth.categories).keys()
    outputs -= VOID_IDS - named
    paired = pair_classes(truth, outputs, votes.of_masks(truth, list(files), read_ids), folder, classes)
    # Where the labels name id 0 "unlabelled" and the model never predicts it, that is their void.
    unlabelled = paired.name(0).lower().startswith("unlabel") and 0 not in outputs
    return replace(
        predicted,
        names=paired.of_pixels(outputs if unlabelled else outputs | {0}),
        concepts=paired.concepts,
        notes=(*notes, *paired.notes),
    )


def _files(truth: Truth, folder: Path) -> tuple[dict[str, Path], int]:
    """Each image's mask, and the number of masks for other images."""
    files = {relative_name(file, folder): file for file in walk(folder, SUFFIXES)}
    images = image_names.match_names(truth, files, folder)
    if not images:
        files = {ENDING.sub("", name.removesuffix(file.suffix)): file for name, file in files.items()}
        images = image_names.match_names(truth, files, folder)
    image_names.check_some_image(truth, images, next(iter(files.values())).name, folder)
    return {image: files[name] for name, image in sorted(images.items())}, len(files) - len(images)


def _present(ids: np.ndarray, file: Path) -> list[int]:
    flat = ids.ravel()
    present = np.unique(flat[np.append(True, flat[1:] != flat[:-1])]).tolist()
    if beyond := [id for id in present if id >= MAX_CLASSES and id not in VOID_IDS]:
        raise Unusable(f"{file.name} holds the id {beyond[0]}, beyond the limit of {MAX_CLASSES:,} classes")
    return [id for id in present if id >= 0]
