"""Where a YOLO data set keeps its settings, its images and their text files."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from conceptlens.data import class_lists, splits
from conceptlens.data.dataset import Request, Tally, Unusable
from conceptlens.data.folders import Finder, Stems, endings, is_file, is_folder, portable, relative_name, walk
from conceptlens.data.formats.base import Source
from conceptlens.data.images import SUFFIXES
from conceptlens.data.text import peek, read_text, read_yaml, shown
from conceptlens.errors import ConceptLensError

_SPLITS = ("train", "val", "valid", "validation", "test", "minival")
# A line of five or more numbers, the first of which is a class. The first lines are enough to tell.
_ROW = re.compile(rb"\d[\d.e+]*([ \t]+[-+.,\deE]+){4,}[ \t]*")


def looks_like_labels(file: Path) -> bool:
    lines = peek(file)[:4096].splitlines()[:3]
    return any(_ROW.fullmatch(line.strip()[:400]) for line in lines)


def has_labels(source: Source) -> bool:
    return any(map(looks_like_labels, source.files({".txt"}, depth=4)[:1000]))


def read_settings(file: Path | None) -> dict[str, Any]:
    settings = read_yaml(file) if file else {}
    if not isinstance(settings, dict):
        raise ConceptLensError(f"{file} is not a YOLO data.yaml, which holds 'names', 'train' and 'val'.")
    return settings


def settings_file(folder: Path, depth: int = 2) -> Path | None:
    files = [file for file in walk(folder, {".yaml", ".yml"}, depth) if class_lists.is_list(file)]
    files = [file for file in files if file.parent == folder] or files
    usual = [file for file in files if file.stem.lower() in ("data", "dataset")]
    if len(usual or files) > 1:
        raise ConceptLensError(f"{folder} holds several YAML files. Give one: {', '.join(map(str, files))}.")
    return next(iter(usual or files), None)


def label_place(path: Path, labels: str = "labels") -> Path:
    """The path with its last `images` replaced by `labels`."""
    return Path(f"/{labels}/".join(f"{path.as_posix()}/".rsplit("/images/", 1)))


def _locate(entry: str, roots: list[Path]) -> Path | None:
    """A path from a data.yaml or an image list, which may have been written on another machine."""
    name = portable(entry)
    # The last part alone will not do where the folder above it tells the split.
    tails = endings(name)[:-1] if splits.split_of(PurePosixPath(name).parent.name) else endings(name)
    places = (root / each for each in (name, name.removeprefix("../"), *tails) for root in roots)
    return next((Path(os.path.normpath(each)) for each in places if is_folder(each) or is_file(each)), None)


def _roots(file: Path, settings: dict[str, Any]) -> list[Path]:
    given = portable(settings["path"]) if isinstance(settings.get("path"), str) else ""
    homes = [
        file.parent,
        file.parent.parent,
        file.parent / "datasets",
        file.parent.parent / "datasets",
        Path.cwd(),
    ]
    named = [home / name for name in (given, given.rstrip("/").rpartition("/")[2]) for home in homes]
    moved = named if given.strip("./") else named[:1]
    return [each for each in dict.fromkeys([*moved, file.parent]) if is_folder(each)]


def sources_of(file: Path, settings: dict[str, Any], notes: Tally) -> dict[str, list[Path]]:
    """For each split, its folders of images and its lists of them."""
    roots = _roots(file, settings)
    sources: dict[str, list[Path]] = {}
    for split in _SPLITS:
        value = settings.get(split) or []
        entries = [
            each for each in (value if isinstance(value, list) else [value]) if each not in ("null", "~")
        ]
        for entry in entries:
            if isinstance(entry, str) and (source := _locate(entry, roots)):
                sources.setdefault(split, []).append(source)
            else:
                Unusable("split not found", shown(entry)).count(notes, split)
    return sources


def images_in(source: Path, home: Path) -> Iterator[Path]:
    if is_folder(source):
        yield from walk(source, SUFFIXES)
    elif source.suffix.lower() in SUFFIXES:
        yield source
    else:
        for line in filter(str.strip, read_text(source).splitlines()):
            yield _locate(line, [source.parent, home]) or source.parent / portable(line)


class Labels:
    """Pairs images with their text files: in `labels` in place of `images`, or beside them, or by name."""

    def __init__(self, by_name: Iterable[Path] = ()) -> None:
        self._find = Finder()
        self._named = Stems((file.stem, file) for file in by_name)

    def __call__(self, image: Path) -> Path | None:
        for name in (f"{image.stem}.txt", f"{image.name}.txt"):
            if near := self._find(label_place(image.parent), name) or self._find(image.parent, name):
                return near
        own = _split_folder(image)
        within = own or image.parent.name
        file = self._named.get(image.stem, within) or self._named.get(image.name, within)
        theirs = file and _split_folder(file)
        return None if own and theirs and splits.of_folder(own) != splits.of_folder(theirs) else file


def _split_folder(file: Path) -> str | None:
    return next((each.name for each in file.parents[:2] if splits.of_folder(each.name)), None)


def _count_orphans(folders: list[Path], images: list[Path], notes: Tally) -> None:
    stems = Stems((name, image) for image in images for name in (image.stem, image.name)).files
    for folder in folders:
        labels = Stems((file.stem, file) for file in walk(label_place(folder), {".txt"}))
        for stem in sorted(labels.files.keys() - stems.keys()):
            if looks_like_labels(labels.files[stem][0]):
                Unusable("image not found").count(notes, f"{stem}.txt")


def list_items(
    home: Path, file: Path | None, settings: dict[str, Any], request: Request, notes: Tally
) -> list[tuple[str, tuple[Path, str | None]]]:
    """Each image's name, which starts below the folder that all splits share, with its path and split."""
    sources = sources_of(file, settings, notes) if file and not request.images else {}
    if sources:
        everywhere = [source for each in sources.values() for source in each]
        chosen = [source for each in splits.choose(sources, request.split).values() for source in each]
    else:
        chosen = everywhere = [request.images or (home / "images" if is_folder(home / "images") else home)]
    listed = {source: list(images_in(source, home)) for source in dict.fromkeys(everywhere)}
    images = [image for source in chosen for image in listed[source]]
    if not images:
        lines = "".join(f"\n  {line}" for line in notes.lines())
        raise ConceptLensError(
            f"No images were found for {file or home}. Give their folder with --images.{lines}"
        )
    _count_orphans([source for source in chosen if is_folder(source)], images, notes)
    folders = {source if is_folder(source) else each.parent for source in listed for each in listed[source]}
    base = Path(os.path.commonpath(folders))
    split_of: dict[Path, str | None] = {}
    for split, places in splits.choose(sources, request.split if sources else None).items():
        for image in (image for source in places for image in listed[source]):
            split_of.setdefault(image, splits.of_folder(split))  # in train and val at once, it was trained on
    named = {
        relative_name(each, base): (each, split_of.get(each, splits.of_folder(home.name))) for each in images
    }
    return splits.in_folders(named, None if sources else request.split)
