"""A folder of images and a folder of masks. `mask_values` decides what the masks' pixels stand for."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from conceptlens.data import class_lists, id_maps, mask_values
from conceptlens.data.binary_masks import read_tones
from conceptlens.data.canvas import Canvas
from conceptlens.data.class_lists import ClassList
from conceptlens.data.dataset import Dataset, Request, Tally, Unusable
from conceptlens.data.folders import relative_name, subfolder, walk
from conceptlens.data.formats import unread
from conceptlens.data.formats.base import Format, Source
from conceptlens.data.formats.paired import PairedFiles, key_of
from conceptlens.data.images import SUFFIXES
from conceptlens.data.locate import IMAGE_FOLDER, IMAGE_FOLDERS, MASK_FOLDER
from conceptlens.errors import ConceptLensError

_ROLES = re.compile(f"{MASK_FOLDER.pattern}|{IMAGE_FOLDER.pattern}", re.IGNORECASE)
_MASK_NAME = re.compile(r"[_.-](mask|seg|segmentation|label|gt)$|^mask[_-]", re.IGNORECASE)


def _role(name: str) -> str:
    """The innermost folder that has a role, so that `road_masks/images/a.jpg` is an image."""
    return next((each for each in name.split("/")[-2::-1] if _ROLES.search(each)), "")


def _in_mask_folder(name: str) -> bool:
    return MASK_FOLDER.search(_role(name)) is not None


def looks_like_mask(path: Path) -> bool:
    """Whether nearly all pixels equal their neighbours, unlike a photograph's. A JPEG needs two tones."""
    with suppress(Unusable):
        tones = read_tones(path)
        levels = tones.brightness // 32 if tones.lossy else tones.brightness
        areas = np.sort(np.unique(levels[::4, ::4], return_counts=True)[1])
        two_tones = areas[-2:].sum() > 0.95 * areas.sum()
        return bool((two_tones or not tones.lossy) and np.mean(levels[1:] == levels[:-1]) > 0.85)
    return False


def _recognises(source: Source) -> bool:
    """A name alone is not enough, because classes are named `with_mask` too."""
    if source.is_file:
        return False
    paths = source.files(SUFFIXES, depth=4)
    roles = {
        folder: _role(f"{relative_name(folder, source.path.parent)}/")
        for folder in {each.parent for each in paths}
    }
    in_mask_folder = {folder for folder, role in roles.items() if MASK_FOLDER.search(role)}
    found = [path for path in paths if path.parent in in_mask_folder or _MASK_NAME.search(path.stem)]
    if not found or unread.ADE20K.recognises(source):
        return False
    if in_mask_folder and any(role for folder, role in roles.items() if folder not in in_mask_folder):
        return True
    probes = found[:: len(found) // 4 + 1]
    return 2 * sum(map(looks_like_mask, probes)) > len(probes)


def _images_beside(folder: Path) -> Path | None:
    """For `masks`, the `images` beside it, and for `valannot` or `val_masks`, `val` or `val_images`."""
    rest = MASK_FOLDER.sub("", folder.name)
    if rest == folder.name:
        return None
    names = [rest, *(f"{rest}_{each}" for each in IMAGE_FOLDERS)] if rest else IMAGE_FOLDERS
    return subfolder(folder.parent, names)


def keyed(paths: list[Path], folder: Path) -> list[tuple[str, Path]]:
    return [(key_of(relative_name(path, folder), _ROLES), path) for path in paths]


def read_pairs(
    format: str, pairs: PairedFiles, classes: ClassList, source: Path, request: Request
) -> Dataset:
    reader = mask_values.decide(pairs.label_files, classes, request.mask_values, pairs.notes, source.name)

    def draw(name: str, image: Path, mask: Path | None, tally: Tally) -> Canvas:
        if mask is None:
            raise Unusable("image without a mask")
        ids = reader.read(mask)
        canvas = Canvas(name, image, tally, id_maps.size_of(ids))
        reader.draw(canvas, ids)
        return canvas

    dataset = pairs.dataset(format, source, request, draw)
    return replace(dataset, categories=reader.classes.categories, kind=reader.kind)


def _masks_among(files: list[Path], folder: Path) -> list[Path]:
    """Those in a folder of masks, or else those that are named as masks."""
    return (
        [path for path in files if _in_mask_folder(relative_name(path, folder))]
        or [path for path in files if path.stem.lower().endswith("_mask")]
        or [path for path in files if _MASK_NAME.search(path.stem)]
    )


def _read(source: Source, request: Request) -> Dataset:
    folder, image_folder = source.path, request.images
    files = list(walk(folder, SUFFIXES))
    found = _masks_among(files, folder)
    has_roles = any(_role(relative_name(each, folder)) for each in files)
    if is_masks_own := not has_roles and len(found) in (0, len(files)):
        found, image_folder = files, image_folder or _images_beside(folder)
    taken = set(found)
    images = [each for each in (walk(image_folder, SUFFIXES) if image_folder else files) if each not in taken]
    if not found or not images:
        raise ConceptLensError(
            f"{folder} holds no {'images' if found else 'masks'}. Put the images in images/ and their masks "
            "in masks/, or give the images' folder with --images."
        )
    pairs = PairedFiles(keyed(images, image_folder or folder), keyed(found, folder), Tally())
    if not pairs.count:
        raise ConceptLensError(
            f"No mask, such as {found[0]}, has the name of an image, such as {images[0]}. Give each image "
            "one mask of its name that holds all its classes or objects. Class folders need no --images."
        )
    classes = class_lists.find(folder, request)
    if not classes.names and is_masks_own and MASK_FOLDER.search(folder.name):
        classes = class_lists.find(folder.parent, request, depth=3 if MASK_FOLDER.match(folder.name) else 1)
    return read_pairs("masks", pairs, classes, folder, request)


FORMAT = Format("masks", _recognises, _read, takes=("images", "class_names", "mask_values"))
