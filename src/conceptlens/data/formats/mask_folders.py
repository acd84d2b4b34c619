"""A folder of images and a folder of masks, whose pixels are class ids or class colours."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from conceptlens.data import class_lists, id_maps, masks, splits
from conceptlens.data.canvas import BACKGROUND, VOID, Canvas, scanner
from conceptlens.data.class_lists import ClassList
from conceptlens.data.dataset import Dataset, Region, Request, Tally, Unusable
from conceptlens.data.folders import Stems, relative_name, subfolder, walk
from conceptlens.data.images import SUFFIXES, opened
from conceptlens.data.locate import IMAGE_FOLDERS
from conceptlens.errors import ConceptLensError

# A folder's role is its name or its name's last word, as in `masks` and `train_masks`.
_MASK_FOLDER = re.compile(
    r"(^|[_ -])(masks?|annotations|ann_dir|labels?|segmentations?|seg|gt)$", re.IGNORECASE
)
_IMAGE_FOLDER = re.compile(rf"(^|[_ -])({'|'.join(IMAGE_FOLDERS)}|img_dir)$", re.IGNORECASE)
_MASK_ENDING = re.compile(r"[_.-](mask|seg|labels?|gt|l)$", re.IGNORECASE)
_PROBES = 16


def _in_mask_folder(name: str) -> bool:
    """By the innermost folder that has a role, so that `road_masks/images/a.jpg` is an image."""
    roles = (
        each for each in name.split("/")[-2::-1] if _MASK_FOLDER.search(each) or _IMAGE_FOLDER.search(each)
    )
    return _MASK_FOLDER.search(next(roles, "")) is not None


def _named_as_mask(path: Path) -> bool:
    return path.stem.lower().endswith("_mask")


def _key(name: str) -> str:
    """`images/val/a.jpg`, `val/images/a.jpg` and `val_masks/a.png` all give `val/a`."""
    *folders, file = name.split("/")
    kept = (_IMAGE_FOLDER.sub("", _MASK_FOLDER.sub("", each)) for each in folders)
    return "/".join([*filter(None, kept), file.rpartition(".")[0]])


def recognises(folder: Path) -> bool:
    paths = walk(folder, SUFFIXES, depth=4)
    return any(_named_as_mask(path) or _in_mask_folder(relative_name(path, folder.parent)) for path in paths)


def _files(folder: Path, images: Path | None) -> tuple[Stems, Stems]:
    """The images and the masks."""
    files = {relative_name(path, folder): path for path in walk(folder, SUFFIXES)}
    found = {name: path for name, path in files.items() if _in_mask_folder(name)}
    if not found and not images and _MASK_FOLDER.match(folder.name):
        images = subfolder(folder.parent, IMAGE_FOLDERS)
    if not found:  # they lie beside their images, or the folder is the masks' own
        found = {name: path for name, path in files.items() if _named_as_mask(path)} or files
    if images:
        taken = set(found.values())
        pictures = {relative_name(path, images): path for path in walk(images, SUFFIXES) if path not in taken}
    else:
        pictures = {name: path for name, path in files.items() if name not in found}
    if not found or not pictures:
        raise ConceptLensError(
            f"{folder} holds no {'images' if found else 'masks'}. Put the images in images/ and their masks "
            "in masks/, or give the images' folder with --images."
        )
    by_key = Stems((_key(name), path) for name, path in pictures.items())
    keys = ((_key(name), path) for name, path in found.items())
    return by_key, Stems((key if key in by_key.files else _MASK_ENDING.sub("", key), p) for key, p in keys)


def _only_class(classes: ClassList, paths: Sequence[Path]) -> tuple[int, str] | None:
    """The one class of a data set whose masks are white on black, where 255 cannot mean void."""
    named = [(id, name) for id, name in classes.names.items() if id_maps.role(name) not in (BACKGROUND, VOID)]
    if len(named) > 1 or (named and classes.colours) or id_maps.role(classes.names.get(255, "")) == VOID:
        return None
    counts = np.zeros(256, int)
    for path in paths[:: max(1, len(paths) // _PROBES)]:
        with suppress(Unusable), opened(path, "mask") as image:
            if image.mode.startswith(("I", "F")):
                return None
            counts += _grey(image).histogram()
    greys = np.count_nonzero(counts[1:255])
    # Soft edges and JPEG noise spread over many greys, none of which is frequent.
    soft = greys > 16 and counts[224:255].any() and 20 * counts[32:224].max() < counts[224:].sum()
    if not counts[255] or (greys and not soft):
        return None
    return named[0] if named else (255, "foreground")


def _grey(image: Image.Image) -> Image.Image:
    if image.mode == "P":
        return Image.fromarray(np.asarray(image))  # the ids, not their colours
    return image.convert("L")


def _white(path: Path) -> np.ndarray:
    with opened(path, "mask") as image:
        return np.asarray(_grey(image)) >= 128


def read(folder: Path, request: Request) -> Dataset:
    images, labels = _files(folder, request.images)
    classes = class_lists.find(folder.parent if _MASK_FOLDER.match(folder.name) else folder, request)
    only = _only_class(classes, [paths[0] for paths in labels.files.values()])
    if classes.by_place and len(classes.names) == 1:
        classes = ClassList({1: next(iter(classes.names.values()))})
    notes = Tally()
    if not classes.names:
        notes.add(class_lists.UNNAMED, folder.name)
    elif not only:
        id_maps.note_first_class(classes, notes)

    def draw(key: str, _: object, tally: Tally) -> Canvas:
        path, mask = images.get(key), labels.get(key)
        if not path or not mask:
            raise Unusable("image without a mask" if path else "image not found")
        ids = _white(mask) if only else id_maps.read_ids(mask, classes.colours, not classes.colours)
        canvas = Canvas(f"{key}{path.suffix}", path, tally, id_maps.size_of(ids), path.stem)
        if not only:
            id_maps.draw_classes(canvas, ids, classes)
        elif ids.any():
            canvas.add(Region(only[1], only[0], masks.encode(ids)))
        return canvas

    keys = splits.in_folders(images.files | labels.files, request.split)
    return Dataset(
        "masks",
        scanner(keys, draw, notes),
        len(keys),
        folder,
        {only[0]: only[1]} if only else classes.categories,
        kind="semantic",
    )
