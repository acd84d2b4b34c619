"""A YAML file that says where images and class masks are, and names the classes.

Ultralytics' `masks_dir` is the folder that stands in place of `images` in each split's path. Other tools give
each split an entry for `images` and one for `masks`.
"""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from conceptlens.data import class_lists, splits
from conceptlens.data.class_lists import ClassList
from conceptlens.data.dataset import Dataset, Request, Tally
from conceptlens.data.folders import is_folder, portable, walk
from conceptlens.data.formats import yolo_layout
from conceptlens.data.formats.base import Format, Source
from conceptlens.data.formats.mask_folders import keyed, read_pairs
from conceptlens.data.formats.paired import PairedFiles
from conceptlens.data.images import SUFFIXES
from conceptlens.data.text import peek
from conceptlens.errors import ConceptLensError

BySplit = dict[str, list[Path]]


def _names_masks(file: Path) -> bool:
    try:
        settings = yolo_layout.read_settings(file) if b"masks" in peek(file) else {}
    except ConceptLensError:
        return b"masks_dir" in peek(file)  # so that reading it names the fault
    entries = (each for name, each in settings.items() if isinstance(each, dict) and splits.of_folder(name))
    has_folder = settings.get("masks_dir") not in (None, "", "null", "~")
    return has_folder or any(each.keys() >= {"images", "masks"} for each in entries)


def _files(source: Source) -> list[Path]:
    """Without `masks_dir`, Ultralytics takes `masks`. In a folder, `mask_folders` finds that by itself."""
    files = source.files((".yaml", ".yml"), depth=2)
    if (
        files
        and source.is_file
        and is_folder(source.folder / "masks")
        and not yolo_layout.has_labels(Source(source.folder))
    ):
        return files
    return list(filter(_names_masks, files))


def _folders(file: Path, settings: dict[str, Any], key: str, notes: Tally) -> dict[str, list[Path]]:
    """Each split's paths: those under `key` where the split has entries, and otherwise its own."""
    nested = {name: each.get(key) for name, each in settings.items() if isinstance(each, dict)}
    return yolo_layout.sources_of(file, settings | nested, notes)


def _masks_beside(images: list[Path], masks_dir: str, listed: bool) -> list[Path]:
    """The masks in the folders that mirror the images'. Images that were `listed` take only their own."""
    folders, stems = {image.parent for image in images}, {image.stem for image in images}
    mirrors = {yolo_layout.label_place(folder, masks_dir) for folder in folders} - folders
    found = (mask for folder in sorted(mirrors) for mask in walk(folder, SUFFIXES, depth=1))
    return [mask for mask in found if not listed or mask.stem in stems]


def _by_split(file: Path, settings: dict[str, Any], notes: Tally) -> tuple[BySplit, BySplit]:
    """The images and the masks."""
    masks_dir = portable(str(settings.get("masks_dir") or "masks")).strip("/")
    stated = _folders(file, settings, "masks", Tally())
    images: BySplit = {}
    masks: BySplit = {}
    for split, places in _folders(file, settings, "images", notes).items():
        images[split] = [image for place in places for image in yolo_layout.images_in(place, file.parent)]
        if isinstance(settings[split], dict):
            masks[split] = [mask for place in stated.get(split, []) for mask in walk(place, SUFFIXES)]
        else:
            masks[split] = _masks_beside(images[split], masks_dir, listed=not all(map(is_folder, places)))
    for what, found in (("images", images), ("masks", masks)):
        if not any(found.values()):
            lines = "".join(f"\n  {line}" for line in notes.lines())
            raise ConceptLensError(f"No {what} were found where {file} says. Correct its paths.{lines}")
    return images, masks


def _keyed(files: BySplit, split: str | None) -> list[tuple[str, Path]]:
    """The chosen splits' files, with keys that start below the folder that all splits share."""
    shared = Path(os.path.commonpath({path.parent for paths in files.values() for path in paths}))
    if splits.of_folder(shared.name):  # the only split's own folder
        shared = shared.parent
    chosen = (path for paths in splits.choose(files, split).values() for path in paths)
    return keyed(list(dict.fromkeys(chosen)), shared)


def _classes(file: Path, settings: dict[str, Any], request: Request) -> ClassList:
    if not (settings.get("names") or settings.get("classes")):
        return class_lists.find(file.parent, request)
    own, given = class_lists.read(file), class_lists.given(request)
    return replace(given, mapping=given.mapping or own.mapping) if given else own


def _read(source: Source, request: Request) -> Dataset:
    files = [source.path] if source.is_file else _files(source)
    if len(files) != 1:
        count = "several" if files else "no"
        raise ConceptLensError(f"{source.path} holds {count} YAML files that name masks. Give one.")
    settings, notes = yolo_layout.read_settings(files[0]), Tally()
    images, masks = _by_split(files[0], settings, notes)
    # An image that is in train and in val was trained on.
    chosen = reversed(splits.choose(images, request.split).items())
    stated = {image: split for split, paths in chosen for image in paths}
    pairs = PairedFiles(_keyed(images, request.split), _keyed(masks, request.split), notes, stated)
    classes = _classes(files[0], settings, request)
    return read_pairs("masks-yaml", pairs, classes, source.path, replace(request, split=None))


FORMAT = Format(
    "masks-yaml", lambda source: bool(_files(source)), _read, takes=("class_names", "mask_values")
)
