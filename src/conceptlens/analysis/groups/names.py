"""What the names of images say: their order in a numbered series, and the user's `--group-by`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from conceptlens.analysis.groups.labels import NONE, numbered
from conceptlens.errors import ConceptLensError

# The extension, with the hash that Roboflow puts before it.
_ENDING = re.compile(r"(\.rf\.\w+)?\.[A-Za-z]\w*$")
_NUMBER = re.compile(r"([0-9]+)")


def _folder(name: str) -> str:
    return name.rpartition("/")[0]


def check_group_by(group_by: str) -> re.Pattern[str]:
    """Refuses a bad expression. It needs no images, so a command can call it before any long work."""
    try:
        return re.compile(group_by)
    except (re.error, OverflowError) as error:
        raise ConceptLensError(
            f"--group-by '{group_by}' is not a regular expression: {error}. Give 'folder', or an "
            "expression that matches the part of the name that a group shares, such as 'patient[0-9]+'."
        ) from None


def groups_by_rule(names: Sequence[str], group_by: str | None) -> np.ndarray:
    """A label for each name: its folder, or the text that the expression captures; `NONE` without a match."""
    if group_by is None or not len(names):
        return np.full(len(names), NONE)
    if group_by == "folder":
        labels = numbered(map(_folder, names))
    else:
        matches = map(check_group_by(group_by).search, names)
        captured = ((match.groups() or (match[0],)) if match else () for match in matches)
        labels = numbered(texts if any(texts) else None for texts in captured)
    if (labels == NONE).all():
        raise ConceptLensError(
            f"--group-by '{group_by}' matches no image's name, such as '{min(names)}'. Give 'folder', or a "
            "regular expression that matches the part of the name that a group shares."
        )
    if len(names) > 1 and (labels == 0).all():
        raise ConceptLensError(
            f"--group-by '{group_by}' puts all {len(names):,} images in one group, which leaves nothing to "
            f"compare. Give a regular expression for the part of names such as '{min(names)}' that differs "
            "between groups, or leave the option out."
        )
    return labels


@dataclass(frozen=True)
class Series:
    """Images whose names differ only in a counter, in its order. Images with one number share a position."""

    images: np.ndarray
    positions: np.ndarray


def numbered_series(names: Sequence[str], copies: np.ndarray) -> list[Series]:
    """The counter is the last number that varies among names of the same form.

    A series may span folders, as a video does that was split into train and val. Where two folders give one
    number to images that are not `copies`, each folder has a series of its own.
    """
    forms: dict[tuple[str, ...], list[tuple[int, list[str]]]] = defaultdict(list)
    for image, name in enumerate(names):
        pieces = _NUMBER.split(_ENDING.sub("", name.rpartition("/")[2]))
        forms[tuple(pieces[::2])].append((image, pieces[1::2]))

    stems: dict[object, list[tuple[int, int]]] = defaultdict(list)
    for form, members in forms.items():
        columns = zip(*(numbers for _, numbers in members), strict=True)
        if varying := [place for place, column in enumerate(columns) if len(set(column)) > 1]:
            for image, numbers in members:
                stems[form, *numbers[: varying[-1]]].append((int(numbers[varying[-1]]), image))

    series = []
    for counted in stems.values():
        for run in _split_by_folder(sorted(counted), names, copies):
            if run[0][0] != run[-1][0]:
                series.append(Series(np.array([image for _, image in run]), numbered(n for n, _ in run)))
    return series


def _split_by_folder(
    counted: list[tuple[int, int]], names: Sequence[str], copies: np.ndarray
) -> list[list[tuple[int, int]]]:
    folders, first, clash = defaultdict(list), dict[int, int](), False
    for number, image in counted:
        folders[_folder(names[image])].append((number, image))
        other = first.setdefault(number, image)
        clash |= copies[image] != copies[other] and _folder(names[image]) != _folder(names[other])
    return list(folders.values()) if clash else [counted]
