"""Which logit a class folder stands for.

Names decide where there are any. A convention, such as the folders' sorted order, counts only if the model's
predictions bear it out.
"""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from conceptlens.errors import ConceptLensError

MEND = (
    'Give --classes a file with one name a line in the order of the logits, or JSON such as {"cat": 3}. '
    "If the folders are no classes, add --unlabelled."
)
_SYNSET = re.compile(r"n\d{8}\b")


def by_name(folders: Sequence[str], names: Mapping[int, str]) -> dict[str, int]:
    """The folders that name exactly one class: by its whole name or, failing that, by one of its synonyms."""
    spellings: list[dict[str, set[int]]] = [{}, {}, {}]
    for logit, name in names.items():
        synonyms = [*_SYNSET.findall(name), *_SYNSET.sub("", name).split(",")]
        for table, keys in zip(spellings, ([name], [_plain(name)], map(_plain, synonyms)), strict=True):
            for key in keys:
                table.setdefault(key, set()).add(logit)
    whole, plain, synonym = spellings
    found = {
        folder: whole.get(folder) or plain.get(_plain(folder)) or synonym.get(_plain(folder), set())
        for folder in folders
    }
    return {folder: min(logits) for folder, logits in found.items() if len(logits) == 1}


def conventions(folders: Sequence[str], logits: int) -> list[list[int]]:
    """The usual ways in which such folders get their logits, each as one logit per folder."""
    ways = []
    if all(_SYNSET.fullmatch(folder) for folder in folders) and logits == 1000:
        from timm.data import ImageNetInfo

        ways.append(by_name(folders, dict(enumerate(ImageNetInfo().label_names()))))
    if all(folder.isdecimal() and int(folder) < logits for folder in folders):
        ways.append({folder: int(folder) for folder in folders})
    if len(folders) == logits:
        for key in (str, str.casefold, _natural):
            ways.append({folder: logit for logit, folder in enumerate(sorted(folders, key=key))})
    whole = (
        tuple(way[folder] for folder in folders) for way in ways if len(set(way.values())) == len(folders)
    )
    return [list(way) for way in dict.fromkeys(whole)]


def borne_out(folders: Sequence[str], ways: list[list[int]], counts: NDArray) -> list[int]:
    """The one way that no other pairing beats. `counts` (folders × logits) holds the model's predictions."""
    rows, best = linear_sum_assignment(counts, maximize=True)
    fitting = [way for way in ways if counts[rows, way].sum() == counts[rows, best].sum()]
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise ConceptLensError(f"The folders can be put in several orders that fit equally well. {MEND}")
    nearest = np.array(max(ways, key=lambda way: counts[rows, way].sum()))
    row = int((counts[rows, best] - counts[rows, nearest]).argmax())
    raise ConceptLensError(
        f"The folders' names do not say which logits they stand for, and their order does not fit: it gives "
        f"{folders[row]!r} logit {nearest[row]}, but the model's predictions point to {best[row]}. {MEND}"
    )


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def _natural(name: str) -> str:
    """Sorts `class2` before `class10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold())
