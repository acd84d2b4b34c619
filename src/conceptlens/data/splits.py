"""Splits such as train and val, as the names of folders and files show them."""

import re
from collections.abc import Mapping
from typing import TypeVar

from conceptlens.errors import ConceptLensError, unknown

T = TypeVar("T")

_SYNONYMS = {"valid": "val", "validation": "val", "training": "train", "testing": "test"}
_SPLIT = re.compile(r"(train|val|test|trainval|minival|dev)\d*")


def canonical(split: str) -> str:
    return _SYNONYMS.get(split.lower(), split.lower())


def split_of(name: str) -> str | None:
    """The usual split that a word of `name` stands for: `instances_val2017.json` → `val2017`."""
    return next((word for word in map(canonical, re.split(r"[\W_]+", name)) if _SPLIT.fullmatch(word)), None)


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
