"""The concepts of the classes in a file of predictions, which gives them as names or as numbers."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import pandas as pd

from conceptlens.data.class_lists import ClassList
from conceptlens.errors import ConceptLensError
from conceptlens.failures import pairing
from conceptlens.failures.pairing import ClassId, Pairing
from conceptlens.failures.truth import Truth
from conceptlens.wording import listing


def pair_classes(
    truth: Truth,
    outputs: Collection[ClassId],
    votes: pd.DataFrame,
    source: Path,
    classes: ClassList | None,
    from_zero: bool = False,
) -> Pairing:
    """Without a list of `classes`, the model answers for every concept, also one that it never predicts."""
    words: dict[ClassId, str] = {
        each: each for each in outputs if isinstance(each, str) and each not in truth.categories
    }
    if classes and len(words) < len(outputs):
        if unnamed := sorted(each for each in outputs if isinstance(each, int) and each not in classes.names):
            raise ConceptLensError(
                f"{source} has the class {unnamed[0]}, which the list of classes does not name. "
                "Give --classes a list that counts as the model does."
            )
        paired = pairing.by_name(truth.concepts, {**classes.categories, **words})
    elif words:
        names = pairing.by_name(truth.concepts, {each: str(each) for each in outputs}).names
        numbers = {id: name for id, name in truth.categories.items() if names.get(id) not in truth.concepts}
        paired = Pairing({**names, **numbers}, truth.concepts)
    else:
        paired = pairing.likeliest(pairing.numberings(truth, from_zero), outputs, votes, str(source))
    names_used = {paired.name(each) for each in outputs}
    pairing.check_some_concept(truth, names_used, str(source))
    if unknown := sorted(names_used - truth.concepts - set(truth.categories.values()) - {paired.name(0)}):
        note = f"The predictions have classes that the labels lack: {listing(unknown)}."
        return replace(paired, notes=(*paired.notes, note))
    return paired
