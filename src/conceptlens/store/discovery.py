"""Discovered concepts on disk: a JSON manifest with every result, and the vectors as `.npy`."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from conceptlens.errors import ConceptLensError
from conceptlens.files import atomic, digest
from conceptlens.outputs import PAGE, Output
from conceptlens.store.manifest import NAME, LayerShape, ModelRecord
from conceptlens.store.writer import is_unused, locked

FORMAT = 2  # which added dictionaries. The paper's method is stored as in format 1
PAPER, DICTIONARY = "paper", "dictionary"
KIND = "conceptlens discovery"
VECTORS = "vectors.npy"
REPORT = "report.html"


@dataclass(frozen=True)
class Scores:
    """On the test images."""

    completeness: float
    interval: list[float]  # 95%
    random_completeness: float
    accuracy: float  # from the concepts alone
    model_accuracy: float
    chance: float
    agreement: float  # of the predictions from the concepts with the model's


@dataclass(frozen=True)
class ClassResult:
    """The lists have an entry for each concept."""

    name: str
    logit: int
    test_images: int
    model_accuracy: float
    accuracy: float
    completeness: float  # the classes' add up to the whole
    quality: float  # the same, divided by the class's share of the test images
    shap: list[float]  # adds up to `completeness`
    standard_error: list[float | None]
    present: list[bool]  # whether the concept fills more of this class's images than of the others


@dataclass(frozen=True)
class Record:
    key: str  # of the weights, the layer, the images and every option that decides the result
    vectors: str  # the digest of their values
    model: ModelRecord
    layer: LayerShape
    labelled: bool
    images: dict[str, int]  # in each split
    settings: dict[str, Any]
    trials: list[dict[str, Any]]
    scores: Scores
    shap: list[float]
    standard_error: list[float | None]
    classes: list[ClassResult]
    notes: list[str]
    descriptions: list[dict[str, Any]] = field(default_factory=list)  # words and crops, for each concept


@dataclass(frozen=True)
class DictionaryRecord:
    """The vectors are the concepts' filters. Lists have an entry for each concept, unless marked."""

    key: str
    vectors: str
    model: ModelRecord
    layer: LayerShape
    images: int
    signed: bool
    explained: float  # the share of the cells' energy that the concepts give back
    shares: list[float]  # of the codes' energy
    biases: list[float]
    directions: list[list[float]]
    attribution: list[dict[str, Any]]  # for each class that the model predicts, and each concept
    notes: list[str]
    descriptions: list[dict[str, Any]] = field(default_factory=list)


AnyRecord = Record | DictionaryRecord


def vectors_digest(vectors: np.ndarray) -> str:
    return digest(vectors.tobytes())


def save_vectors(path: Path, vectors: np.ndarray) -> None:
    with path.open("wb") as file:
        np.save(file, vectors, allow_pickle=False)


def check_target(folder: Path, key: str | None, overwrite: bool) -> None:
    """Only a new or empty folder may be written to, or one with the results of the same `key`."""
    if not folder.exists() or is_unused(folder):
        return
    content = _content(folder)
    if content is None:
        raise ConceptLensError(
            f"{folder} exists and holds something other than discovered concepts. "
            "Choose a new or an empty folder."
        )
    if key is not None and content.get("key") != key and not overwrite:
        raise ConceptLensError(
            f"{folder} holds concepts from another model, layer, set of images or settings. "
            "Choose another folder, or add --overwrite to replace them."
        )
    Output(folder / REPORT, PAGE, overwrite)


def write(folder: Path, record: AnyRecord, vectors: np.ndarray, overwrite: bool) -> None:
    """The manifest goes first: it marks the folder as ours, and its digest exposes any older vectors."""
    with locked(folder):
        check_target(folder, record.key, overwrite)
        if (_content(folder) or {}).get("vectors") != record.vectors:
            (folder / REPORT).unlink(missing_ok=True)  # `check_target` has seen that nobody edited it
        header = {"format": 1} if isinstance(record, Record) else {"format": FORMAT, "method": DICTIONARY}
        content = {"kind": KIND, **header, **asdict(record)}
        with atomic(folder / NAME) as temporary:
            temporary.write_text(json.dumps(content, allow_nan=False), "utf-8")
        with atomic(folder / VECTORS) as temporary:
            save_vectors(temporary, vectors)


def read(folder: Path) -> tuple[AnyRecord, np.ndarray]:
    content = _content(folder)
    if content is None:
        raise ConceptLensError(f"{folder} holds no discovered concepts. `conceptlens discover` finds them.")
    try:
        del content["kind"], content["format"]
        content |= {"model": ModelRecord(**content["model"]), "layer": LayerShape(**content["layer"])}
        record: AnyRecord
        if content.pop("method", PAPER) == DICTIONARY:
            record = DictionaryRecord(**content)
        else:
            content["scores"] = Scores(**content["scores"])
            content["classes"] = [ClassResult(**each) for each in content["classes"]]
            record = Record(**content)
        vectors = np.load(folder / VECTORS, allow_pickle=False)
        if vectors_digest(vectors) != record.vectors:
            raise ValueError(f"{VECTORS} has changed")
    except (OSError, EOFError, ValueError, KeyError, TypeError) as error:
        raise ConceptLensError(f"{folder} is damaged ({error}). Run `conceptlens discover` again.") from error
    return record, vectors


def finished(folder: Path, key: str) -> tuple[AnyRecord, np.ndarray] | None:
    """The results of an earlier run with the same key, if they are whole."""
    try:
        record, vectors = read(folder)
    except ConceptLensError:
        return None
    return (record, vectors) if record.key == key else None


def _content(folder: Path) -> dict[str, Any] | None:
    """The manifest, or None if there is none of this kind."""
    try:
        content = json.loads((folder / NAME).read_bytes())
        ours, newer = content["kind"] == KIND, content["format"] > FORMAT
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None
    if ours and newer:
        raise ConceptLensError(
            f"{folder} has format {content['format']}, and this release reads up to format {FORMAT}. "
            "Upgrade conceptlens."
        )
    return content if ours else None
