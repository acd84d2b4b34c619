"""A study's predictions: the user's choice of them, the model's own outputs, and a copy of a chosen file.

Outputs are kept by image content, so an interrupted pass resumes and an edited label costs no pass.
"""

import json
import shutil
import time
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from types import TracebackType
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa
from safetensors import numpy as safetensors

from conceptlens.errors import ConceptLensError
from conceptlens.files import atomic, digest
from conceptlens.store.shards import DamagedFile, read_table, write_table

FOLDER = "predictions"
CHOICE, HEADER = "choice.json", "outputs.json"
COPIES = ".copies"  # hidden, so that a search for predictions above the study does not find them
AUTOMATIC, MODEL, NONE = "automatic", "model", "none"
SHARD_BYTES, SHARD_SECONDS = 64 * 2**20, 30

Content = tuple[str, bool]  # an image's digest, and whether it is read upright
Arrays = Mapping[str, np.ndarray]
Record = TypeVar("Record", "Choice", "OutputHeader")


@dataclass(frozen=True)
class Choice:
    """What the user last said about the study's predictions."""

    source: str = AUTOMATIC  # or MODEL, NONE, or an absolute path
    classes: list[list[Any]] = field(default_factory=list)  # pairs of a number and its class's name
    colours: list[list[int]] = field(default_factory=list)  # red, green, blue and the class's number
    by_place: bool = False  # whether the numbers are only the names' places in a list
    min_score: float | None = None

    @property
    def path(self) -> Path | None:
        return None if self.source in (AUTOMATIC, MODEL, NONE) else Path(self.source)


@dataclass(frozen=True)
class OutputHeader:
    """What the stored outputs are."""

    fingerprint: str  # of the weights and of the preprocessing that gave them
    task: str | None  # None for a model that makes no predictions
    class_names: list[str] | None = None
    class_count: int | None = None
    size_given: bool = False  # whether the user chose the study's input size
    feeding: dict[str, Any] | None = None  # the model options that are changed for them, once that is decided
    notes: list[str] = field(default_factory=list)


def _read(study: Path, name: str, kind: type[Record]) -> Record | None:
    path = study / FOLDER / name
    try:
        return kind(**json.loads(path.read_bytes())) if path.exists() else None
    except (ValueError, TypeError) as error:
        raise ConceptLensError(f"{path} is damaged. Delete it, and give --predictions again.") from error


def _write(study: Path, name: str, record: Choice | OutputHeader) -> None:
    _write_text(study / FOLDER / name, json.dumps(asdict(record), indent=1))


def _write_text(path: Path, text: str) -> None:
    path.parent.mkdir(exist_ok=True)
    with atomic(path) as temporary:
        temporary.write_text(text, "utf-8")


def read_choice(study: Path) -> Choice:
    return _read(study, CHOICE, Choice) or Choice()


def write_choice(study: Path, choice: Choice) -> None:
    _write(study, CHOICE, choice)


def results_path(study: Path) -> Path:
    """Where a list of COCO results from Python is kept."""
    return study / FOLDER / "results.json"


def write_results(study: Path, text: str) -> None:
    _write_text(results_path(study), text)


def read_header(study: Path) -> OutputHeader | None:
    return _read(study, HEADER, OutputHeader)


def write_header(study: Path, header: OutputHeader) -> None:
    _write(study, HEADER, header)


def pack(arrays: Arrays) -> bytes:
    """One image's output. It stays compressed until it is needed, since masks would fill the memory."""
    contiguous = {name: np.ascontiguousarray(each) for name, each in arrays.items()}
    return zlib.compress(safetensors.save(contiguous), 1)


def unpack(packed: bytes) -> dict[str, np.ndarray]:
    return safetensors.load(zlib.decompress(packed))


def output_shards(study: Path, fingerprint: str) -> list[Path]:
    return sorted((study / FOLDER / fingerprint).glob("[!.]*.parquet"))


def read_outputs(study: Path, fingerprint: str) -> dict[Content, bytes]:
    """The packed outputs. Those of a damaged shard are absent, so the next pass makes them again."""
    outputs: dict[Content, bytes] = {}
    for path in output_shards(study, fingerprint):
        try:
            columns = read_table(path, ["digest", "upright", "output"]).to_pydict()
        except DamagedFile:
            continue
        outputs.update(
            zip(zip(columns["digest"], columns["upright"], strict=True), columns["output"], strict=True)
        )
    return outputs


class OutputWriter:
    """Adds packed outputs to a study. Leaving the `with` block writes the rest, also after an error."""

    def __init__(self, study: Path, fingerprint: str) -> None:
        self._folder = study / FOLDER / fingerprint
        self._waiting: dict[Content, bytes] = {}
        self._bytes, self._since = 0, time.monotonic()

    def add(self, content: Content, packed: bytes) -> None:
        self._waiting[content] = packed
        self._bytes += len(packed)
        if self._bytes > SHARD_BYTES or time.monotonic() - self._since > SHARD_SECONDS:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            digests, upright = zip(*self._waiting, strict=True)
            table = pa.table({"digest": digests, "upright": upright, "output": list(self._waiting.values())})
            self._folder.mkdir(parents=True, exist_ok=True)
            write_table(self._folder / f"{digest(repr(list(self._waiting)))}.parquet", table)
        self._waiting, self._bytes, self._since = {}, 0, time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.flush()


def signature(files: Iterable[Path]) -> str:
    """A name that changes whenever one of the files does."""
    stats = ((file, file.stat()) for file in files)
    return digest(
        *(repr((str(file), each.st_size, each.st_mtime_ns, each.st_ctime_ns)) for file, each in stats)
    )


def keep_copy(study: Path, source: Path, files: list[Path]) -> None:
    """Keeps the `files` of a file or folder of predictions, in place of any earlier copy."""
    copies = study / FOLDER / COPIES
    target = copies / f"{digest(str(source))}.{signature(files)}"
    if not target.exists():
        unfinished = copies / "unfinished"
        shutil.rmtree(unfinished, ignore_errors=True)
        for file in files:
            copy = _inside(unfinished, source) / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        unfinished.rename(target)
    for other in copies.iterdir():
        if other != target:
            shutil.rmtree(other, ignore_errors=True)


def kept_copy(study: Path, source: Path) -> Path | None:
    copies = (study / FOLDER / COPIES).glob(f"{digest(str(source))}.*")
    return next((_inside(copy, source) for copy in copies), None)


def _inside(copy: Path, source: Path) -> Path:
    """The last two names are kept, since they may tell the split."""
    return copy / source.parent.name / source.name
