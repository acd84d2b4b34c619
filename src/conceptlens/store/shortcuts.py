"""The outcome of a study's last search for shortcuts, which cost several passes of the model."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from conceptlens.errors import ConceptLensError
from conceptlens.files import atomic, digest
from conceptlens.store.folder import StudyFolder

NAME = "shortcuts.json"

Value = TypeVar("Value")


def _basis(folder: StudyFolder) -> str:
    """Changes with the model, the images and the labels."""
    regions = folder.regions
    columns = [
        folder.images["image"],
        folder.images["digest"],
        regions["image"],
        regions["concept"],
        regions["mask"],
    ]
    return digest(folder.manifest.model.fingerprint, *(repr(each.tolist()) for each in columns))


def write(folder: StudyFolder, found: dict[str, Any]) -> None:
    with atomic(folder.path / NAME) as temporary:
        temporary.write_text(json.dumps({"basis": _basis(folder), "found": found}), "utf-8")


def read(folder: StudyFolder, restore: Callable[[dict[str, Any]], Value]) -> Value | None:
    """None if there is no search, or if it was made before the study changed."""
    path = folder.path / NAME
    if not path.exists():
        return None
    try:
        content = json.loads(path.read_bytes())
        return restore(content["found"]) if content["basis"] == _basis(folder) else None
    except (ValueError, TypeError, KeyError) as error:
        raise ConceptLensError(
            f"{path} is damaged. Delete it, and run `conceptlens shortcuts` again."
        ) from error
