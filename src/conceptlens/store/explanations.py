"""What `explain` and `attribute` keep in a study: its dictionaries of concepts, and its errors' reasons."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.numpy import load, save

from conceptlens.errors import ConceptLensError
from conceptlens.files import atomic, digest
from conceptlens.store.folder import Arrays

FOLDER = "explanations"
ERRORS = "errors.json"


@dataclass(frozen=True)
class ExplainedErrors:
    layer: str
    #: By the concept's number: its `name` or None, and `crops`, each an image's digest and x0, y0, x1, y1.
    concepts: dict[str, dict[str, Any]]
    #: By `error_key`: the `question`, its `target`, and `reasons` with `concept`, `attribution` and `map`.
    errors: dict[str, dict[str, Any]]


def error_key(sample_key: str, taken_for: object) -> str:
    """An explanation holds only while the sample's image and mask, and the model's answer, are the same."""
    return f"{sample_key} {taken_for}" if isinstance(taken_for, str) else sample_key


def kept_dictionary(study: Path, key: Sequence[str], learn: Callable[[], Arrays]) -> Arrays:
    """One that is damaged is learned again. A study that is read-only does not keep it."""
    path = study / FOLDER / f"dictionary-{digest(*key)}.safetensors"
    with suppress(FileNotFoundError, SafetensorError):
        return load(path.read_bytes())
    arrays = learn()
    with suppress(OSError):
        _write(path, save(arrays))
    return arrays


def write_errors(study: Path, record: ExplainedErrors) -> None:
    _write(study / FOLDER / ERRORS, json.dumps(asdict(record), separators=(",", ":")).encode())


def read_errors(study: Path) -> ExplainedErrors | None:
    path = study / FOLDER / ERRORS
    try:
        return ExplainedErrors(**json.loads(path.read_bytes())) if path.exists() else None
    except (ValueError, TypeError) as error:
        raise ConceptLensError(
            f"{path} is damaged. Delete it, or run `conceptlens explain` again."
        ) from error


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    with atomic(path) as temporary:
        temporary.write_bytes(content)
