"""Which concept each of a detector's classes stands for."""

import re
from collections.abc import Callable
from typing import Any

import pandas as pd

from conceptlens.data.text import clean_name, identifier
from conceptlens.store.folder import StudyFolder

# PASCAL VOC's names of COCO's classes. Detectors are published with either.
SYNONYMS = {"aeroplane": "airplane", "motorbike": "motorcycle", "sofa": "couch", "tvmonitor": "tv"}
MIN_OBJECTS = 3


def concept_by_name(folder: StudyFolder) -> Callable[[Any], str]:
    """Takes `Traffic_Light` for the concept `traffic light`. A name that fits no one concept is kept."""
    alike: dict[str, list[str]] = {}
    for concept in folder.regions["concept"].unique():
        alike.setdefault(_plain(concept), []).append(concept)

    def concept_of(name: Any) -> str:
        name = clean_name(name)
        fitting = alike.get(_plain(name), [])
        return fitting[0] if len(fitting) == 1 else name

    return concept_of


def _plain(name: str) -> str:
    letters = re.sub(r"[\s_-]", "", name.casefold())
    return SYNONYMS.get(letters, letters)


def concept_by_id(folder: StudyFolder) -> Callable[[Any], str]:
    """Takes the label file's category ids, and names in their place."""
    categories, by_name = dict(map(tuple, folder.data.categories)), concept_by_name(folder)

    def concept_of(value: Any) -> str:
        id = identifier(value)
        return categories.get(id) or (by_name(id) if isinstance(id, str) else f"category {id}")

    return concept_of


def counted_from(folder: StudyFolder, ids: pd.Series, best: pd.DataFrame) -> tuple[int, pd.Series] | None:
    """Many detectors give a class's place among the categories, from 0 or from 1, and not its id.

    `best` is the best detection on each labelled object. Where those leave no doubt that `ids` are places,
    returns the first place and every detection's concept.
    """
    ordered = sorted((id, name) for id, name in folder.data.categories if isinstance(id, int))
    as_ids = (best["detected"] == best["labelled"]).to_numpy()
    for start in (0, 1):
        concepts = ids.map({place: name for place, (_, name) in enumerate(ordered, start)})
        as_places = concepts.to_numpy(object)[best["detection"]] == best["labelled"].to_numpy()
        gained, lost = (as_places & ~as_ids).sum(), (as_ids & ~as_places).sum()
        if concepts.notna().all() and gained >= max(MIN_OBJECTS, 5 * lost) and as_places.mean() > 0.5:
            return start, concepts
    return None


def swapped(best: pd.DataFrame) -> dict[str, str]:
    """If the classes are numbered in some other way: what each concept is mostly detected as.

    A poor detector calls many things by one name. Renumbered classes give each concept a name of its own.
    """
    usual = {}
    for concept, detected in best.groupby("labelled")["detected"]:
        counts = detected.value_counts()
        if len(detected) >= MIN_OBJECTS and counts.iloc[0] > len(detected) / 2:
            usual[concept] = counts.index[0]
    others = {concept: detected for concept, detected in usual.items() if detected != concept}
    return others if len(set(others.values())) > max(len(usual) / 2, 1) else {}
