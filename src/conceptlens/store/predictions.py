"""A study's predictions: the user's choice of them, a copy of a chosen file, and what the model outputs.

The outputs themselves are `image_arrays`.
"""

import json
import shutil
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from conceptlens.errors import ConceptLensError
from conceptlens.files import atomic, digest

FOLDER = "predictions"
CHOICE, HEADER = "choice.json", "outputs.json"
COPIES = ".copies"  # hidden, so that a search for predictions above the study does not find them
AUTOMATIC, MODEL, NONE = "automatic", "model", "none"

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
    def asks_for_model(self) -> bool:
        """Whether the user expects the model's own predictions, so that their absence is an error."""
        return self.source == MODEL or (self.source == AUTOMATIC and bool(self.classes))

    @property
    def path(self) -> Path | None:
        return None if self.source in (AUTOMATIC, MODEL, NONE) else Path(self.source)


@dataclass(frozen=True)
class OutputHeader:
    """What the model's own outputs are."""

    task: str | None  # None for a model that makes no predictions
    class_names: list[str] | None = None
    class_count: int | None = None
    size_given: bool = False  # whether the user chose the study's input size
    # How the model is fed for its outputs: the model options that differ from the study's, and whether images
    # keep their shape. `changes` is None until that is decided, which it is only once.
    changes: dict[str, Any] | None = None
    keep_shape: bool = True
    notes: list[str] = field(default_factory=list)

    @property
    def size_changes(self) -> dict[str, Any]:
        """The model options that feed it at its own size, unless the user chose one."""
        return {} if self.size_given else {"own_size": True, "size": None}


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
    choice = _read(study, CHOICE, Choice) or Choice()
    return replace(choice, source=str(study.absolute() / choice.path)) if choice.path else choice


def write_choice(study: Path, choice: Choice) -> None:
    """A path inside the study is stored relative to it, so that the study can move."""
    if choice.path and choice.path.is_relative_to(study.absolute()):
        choice = replace(choice, source=f"./{choice.path.relative_to(study.absolute()).as_posix()}")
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
