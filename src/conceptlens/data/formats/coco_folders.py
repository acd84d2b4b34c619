"""A folder with COCO label files in it: one, or one for each split."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from conceptlens.data import class_lists, splits
from conceptlens.data.dataset import Dataset, LabelledImage, Request, Tally, Unusable
from conceptlens.data.folders import is_file, relative_name, walk
from conceptlens.data.formats import coco, panoptic
from conceptlens.data.locate import NoImages
from conceptlens.errors import ConceptLensError

_OTHER_TASKS = re.compile(r"captions_|person_keypoints_|image_info_")
_KEYS = (b'"images"', b'"annotations"', b'"categories"')
_PEEK = 2**20


def _may_be_labels(file: Path) -> bool:
    """Whether one of COCO's keys is near an end of the file. Parsing each candidate would take long."""
    if not is_file(file) or (_OTHER_TASKS.match(file.name) and file.parent.name == "annotations"):
        return False
    with file.open("rb") as stream:
        text = stream.read(_PEEK)
        stream.seek(max(file.stat().st_size - _PEEK, len(text)))
        text = (text + stream.read(_PEEK)).replace(b"\0", b"")
    found = sum(key in text for key in _KEYS)
    return found >= (2 if class_lists.is_list(file) or len(text) < _PEEK else 1)


def _candidates(folder: Path) -> Iterator[Path]:
    return filter(_may_be_labels, walk(folder, {".json"}, depth=3))


def recognises(folder: Path) -> bool:
    return any(_candidates(folder))


def _label_files(folder: Path, format: str | None) -> dict[str, Path]:
    """The topmost label files. Instances come before the panoptic and stuff labels of the same images."""
    files = list(_candidates(folder))
    if format == "coco-panoptic":
        files = [file for file in files if "panoptic" in file.name] or files
    else:
        files = [file for file in files if not file.name.startswith(("panoptic", "stuff"))] or files
    return {relative_name(file, folder): file for file in files if len(file.parts) == len(files[0].parts)}


def read_file(file: Path, document: object, request: Request, format: str | None) -> Dataset:
    is_panoptic = format == "coco-panoptic" if format else panoptic.recognises(document)
    return (panoptic if is_panoptic else coco).read(file, document, request)


def read(folder: Path, request: Request, format: str | None = None) -> Dataset:
    files = _label_files(folder, format)
    if not files:
        raise ConceptLensError(f"{folder} holds no COCO label file. Give the JSON file's path.")
    chosen = splits.choose(files, request.split)
    names = [splits.split_of(name) for name in chosen]
    if len(chosen) > 1 and (None in names or len(set(names)) < len(names)):
        raise ConceptLensError(
            f"{folder} holds several label files. Give one: {', '.join(list(chosen)[:8])}."
        )
    parts, notes = {}, Tally()
    for split, (name, file) in zip(names, chosen.items(), strict=True):
        try:
            parts[split or ""] = read_file(file, coco.load(file), request, format)
        except (NoImages, coco.NoLabels) as fault:
            if len(chosen) == 1 or (not parts and name == list(chosen)[-1]):
                raise
            lacking = "whose images were not found" if isinstance(fault, NoImages) else "without labels"
            Unusable(f"split {lacking}").count(notes, name)
    return next(iter(parts.values())) if len(chosen) == 1 else _joined(folder, parts, notes)


def _joined(folder: Path, parts: dict[str, Dataset], notes: Tally) -> Dataset:
    """Each split counts its ids anew, so its name goes before its images' names and ids."""

    def scan(tally: Tally) -> Iterator[LabelledImage]:
        tally.extend(notes)
        for split, part in parts.items():
            for image in part.scan(tally):
                apart = replace(image, name=f"{split}/{image.name}", id=f"{split}/{image.id}")
                yield apart if len(parts) > 1 else image

    categories = {id: name for part in parts.values() for id, name in part.categories.items()}
    agreed = all(part.categories.items() <= categories.items() for part in parts.values())
    groups = {name: group for part in parts.values() for name, group in part.supercategories.items()}
    length = sum(part.length or 0 for part in parts.values())
    return Dataset(
        next(iter(parts.values())).format, scan, length, folder, categories if agreed else {}, groups
    )
