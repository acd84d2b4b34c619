"""The arguments that `fit` and `check` share."""

from collections.abc import Sequence
from inspect import signature
from typing import Any

from conceptlens.data.formats import open_dataset
from conceptlens.data.text import clean_name
from conceptlens.errors import ConceptLensError, unknown
from conceptlens.loce.settings import Settings
from conceptlens.models.options import ModelOptions

Names = Sequence[str] | str | None


def sort_options(options: dict[str, Any]) -> list[dict[str, Any]]:
    """Into those for `Settings`, for `open_dataset` and for `open_network`."""
    takers = [
        signature(Settings).parameters,
        signature(open_dataset).parameters,
        ModelOptions.__optional_keys__,
    ]
    for name in options:
        if not any(name in taken for taken in takers):
            raise unknown("option", name, (each for taken in takers for each in taken))
    return [{name: value for name, value in options.items() if name in taken} for taken in takers]


def listed(names: Names, what: str) -> list[str] | None:
    if names is None:
        return None
    if not len(names):
        raise ConceptLensError(f"The list of {what} is empty. Name some, or leave the option out.")
    return [names] if isinstance(names, str) else list(names)


def concept_names(concepts: Names) -> list[str] | None:
    names = listed(concepts, "concepts")
    return names and [clean_name(name) for name in names]


def model_name(model: Any) -> str:
    return model if isinstance(model, str) else type(model).__name__
