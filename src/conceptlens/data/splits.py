"""Splits such as train and val, as the names of folders and files show them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from conceptlens.errors import ConceptLensError, unknown

T = TypeVar("T")

_SYNONYMS = {"valid": "val", "validation": "val", "training": "train", "testing": "test"}
_SPLIT = re.compile(r"(train|val|test|trainval|minival|dev)\d*")
# Words that may stand beside a split in a folder's name. Any other, as in `train_station`, rules it out.
_FILLERS = re.compile(r"(images?|imgs?|labels?|masks?|annotations?|set|split|data|seg|\d*)")


def canonical(split: str) -> str:
    return _SYNONYMS.get(split.lower(), split.lower())


def split_of(name: str) -> str | None:
    """The usual split that a word of `name` stands for: `instances_val2017.json` → `val2017`."""
    return next((word for word in map(canonical, re.split(r"[\W_]+", name)) if _SPLIT.fullmatch(word)), None)


def of_folder(name: str) -> str | None:
    """The split that a folder's name stands for: `valid`, `val2017` and `val_images` give `val`."""
    words = [word for word in re.split(r"[\W_]+", name.lower()) if not _FILLERS.fullmatch(word)]
    split = split_of(words[0]) if len(words) == 1 else None
    return split and split.rstrip("0123456789")


def of_folders(name: str) -> str | None:
    """The split of the outermost folder in a relative path that stands for one."""
    return next(filter(None, map(of_folder, name.split("/")[:-1])), None)


def of_file(file: Path) -> str | None:
    """The split that a label file's name shows, or else its folder's."""
    split = split_of(file.stem)
    return split.rstrip("0123456789") if split else of_folder(file.parent.name)


def matches(name: str, split: str) -> bool:
    """Whether a folder or file name stands for `split`. `val` also takes `valid` and `val2017`."""
    words = {canonical(word) for word in (name, *re.split(r"[\W_]+", name))}
    return canonical(split) in words | {word.rstrip("0123456789") for word in words}


def choose(parts: Mapping[str, T], split: str | None) -> dict[str, T]:
    """The named parts of a data set that `split` stands for; all of them without one."""
    if split is None or split in parts:
        return dict(parts) if split is None else {split: parts[split]}
    if chosen := {name: part for name, part in parts.items() if matches(name, split)}:
        return chosen
    if not parts:
        raise ConceptLensError("These labels have no splits. Leave out --split.")
    raise unknown("split", split, parts)


def in_folders(items: Mapping[str, T], split: str | None) -> list[tuple[str, T]]:
    """The items, in the order of their names, that lie below a folder that `split` stands for."""
    if split is not None:
        folders = choose(dict.fromkeys(part for name in items for part in name.split("/")[:-1]), split)
        items = {name: item for name, item in items.items() if folders.keys() & name.split("/")[:-1]}
    return sorted(items.items(), key=lambda pair: pair[0])
