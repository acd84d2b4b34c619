"""What a label format is: a way to recognise its files, and a way to read them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from conceptlens.data.dataset import Dataset, Request
from conceptlens.data.folders import is_file, walk
from conceptlens.data.text import peek
from conceptlens.errors import ConceptLensError

_DEPTH = 5
_PROBES = 16


class Source:
    """The file or folder that the user gave. A folder is listed once, however many formats look at it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_file = is_file(path)
        self.folder = path.parent if self.is_file else path

    @cached_property
    def _listing(self) -> list[tuple[str, int, Path]]:
        """Each file with its suffix and its depth, which is 1 in the folder itself."""
        paths = [self.path] if self.is_file else walk(self.path, None, _DEPTH)
        top = len(self.folder.parts)
        return [(path.suffix.lower(), len(path.parts) - top, path) for path in paths]

    def files(self, suffixes: Collection[str], depth: int = 3) -> list[Path]:
        """The files with one of `suffixes` in the top `depth` levels, level by level and by name."""
        return [path for suffix, level, path in self._listing if suffix in suffixes and level <= depth]

    def holds(self, suffixes: Collection[str], test: Callable[[bytes], object], depth: int = 3) -> bool:
        """Whether `test` accepts what `peek` sees of one of the first few such files."""
        return any(test(peek(file)) for file in self.files(suffixes, depth)[:_PROBES])


@dataclass(frozen=True)
class Format:
    """A label format. `FORMATS` lists them all.

    Attributes:
        name: What `--format` takes, and `Dataset.format` says.
        recognises: Whether the source looks like this format. It should be quick, and parse no large file.
        read: Opens the source without reading its images.
        suffixes: A file with such a suffix that no format recognises is read as this one, whose error then
            says what is wrong with it.
        takes: Which of `class_names`, `mask_values` and `images` the reader uses. The others are refused.
    """

    name: str
    recognises: Callable[[Source], bool]
    read: Callable[[Source, Request], Dataset]
    suffixes: tuple[str, ...] = ()
    takes: tuple[str, ...] = ("images",)


_NOT_TAKEN = {
    "class_names": "name their classes themselves. Leave out --class-names (a model's outputs are named "
    "with --classes)",
    "mask_values": "have no masks whose numbers could mean several things. Leave out --mask-values",
    "images": "say where their images are. Leave out --images",
}


def refuse_unused(request: Request, takes: Collection[str], format: str) -> None:
    """No option is ignored without a word."""
    for option, reason in _NOT_TAKEN.items():
        if option not in takes and getattr(request, option) is not None:
            raise ConceptLensError(f"These labels ({format}) {reason}.")
