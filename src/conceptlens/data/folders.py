"""Lists and finds files in users' folders."""

import os
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from conceptlens.data.dataset import Unusable

# What archivers, network drives and operating systems leave beside users' files.
_CLUTTER = {"__MACOSX", "@eaDir", "__pycache__", "$RECYCLE.BIN", "lost+found"}
HEIC = (".heic", ".heif")


def is_file(path: Path) -> bool:
    """False for devices and pipes, on which a read can hang, and for names that no file can have."""
    return os.path.isfile(path)  # noqa: PTH113 (Path.is_file raises on a name that is too long)


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112


def loose(name: str) -> str:
    """A name as Windows and macOS compare it: without regard to case or to how accents are composed."""
    return unicodedata.normalize("NFC", name).casefold()


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    if not is_folder(folder) or not os.access(folder, os.R_OK | os.X_OK):
        return []
    with os.scandir(folder) as entries:
        visible = [each for each in entries if each.name[0] != "." and each.name not in _CLUTTER]
    return sorted(visible, key=lambda entry: entry.name)


def _is_dir(entry: os.DirEntry[str]) -> bool:
    return is_folder(Path(entry)) if entry.is_symlink() else entry.is_dir()  # is_dir raises on a link loop


def subfolders(folder: Path) -> list[Path]:
    return [folder / entry.name for entry in _entries(folder) if _is_dir(entry)]


def subfolder(folder: Path, names: Collection[str]) -> Path | None:
    """The first of `names` that is a folder in `folder`, in any case."""
    present = {loose(each.name): each for each in subfolders(folder)}
    return next((present[loose(name)] for name in names if loose(name) in present), None)


def _without_converted(entries: list[os.DirEntry[str]]) -> list[os.DirEntry[str]]:
    """Leaves out each HEIC image beside which its conversion lies."""
    if not any(entry.name.lower().endswith(HEIC) for entry in entries):
        return entries
    converted = {Path(each).stem for each in entries if each.name.lower().endswith((".jpg", ".jpeg", ".png"))}
    return [
        each for each in entries if not (each.name.lower().endswith(HEIC) and Path(each).stem in converted)
    ]


def walk(folder: Path, suffixes: Collection[str] | None, depth: int = 32) -> Iterator[Path]:
    """The visible files with one of `suffixes`, or all, by level and by name. Links are followed once."""
    level, seen = [folder], {folder.resolve()}
    for _ in range(depth):
        below = []
        for parent in level:
            for entry in _without_converted(_entries(parent)):
                if not _is_dir(entry):
                    _, dot, suffix = entry.name.rpartition(".")
                    if suffixes is None or f"{dot}{suffix.lower()}" in suffixes:
                        yield parent / entry.name
                elif (real := Path(entry).resolve()) not in seen:
                    seen.add(real)
                    below.append(parent / entry.name)
        level = below


def relative_name(path: Path, folder: Path) -> str:
    below = path.parts[len(folder.parts) :]
    if below and ".." not in below and path.parts[: len(folder.parts)] == folder.parts:
        return "/".join(below)  # the usual case, for which relpath is ten times slower
    return Path(os.path.relpath(path, folder)).as_posix()


def portable(name: str) -> str:
    """A file name from any system, with forward slashes."""
    return name.strip().replace("\\", "/").removeprefix("./")


def endings(name: str) -> list[str]:
    """`a/b/c` → `b/c`, `c`."""
    parts = name.rsplit("/", 8)
    return ["/".join(parts[start:]) for start in range(1, len(parts))]


class Stems:
    """Files by their name without its suffix, which is how most formats pair labels with images."""

    def __init__(self, files: Iterable[tuple[str, Path]]) -> None:
        self.files: dict[str, list[Path]] = {}
        for stem, path in files:
            self.files.setdefault(unicodedata.normalize("NFC", stem), []).append(path)

    @classmethod
    def under(cls, folder: Path | None, suffixes: Collection[str], depth: int = 32) -> "Stems":
        if folder is None:
            return cls([])
        paths = walk(folder, suffixes, depth)
        return cls((relative_name(path, folder).removesuffix(path.suffix), path) for path in paths)

    def get(self, stem: str, within: str = "") -> Path | None:
        """`within` chooses among namesakes: it is how the path of the file's folder or its parent ends."""
        paths = self.files.get(unicodedata.normalize("NFC", stem), [])
        for level in (0, 1) if within and len(paths) > 1 else ():
            paths = [path for path in paths if path.parents[level].as_posix().endswith(f"/{within}")] or paths
        if len(paths) > 1:
            raise Unusable("two files could be meant", f"{paths[0]} and {paths[1]}")
        return paths[0] if paths else None


class Finder:
    """Finds a file whose name was written on another system. Lists a folder only after an exact miss."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, str]] = {}

    def __call__(self, folder: Path, name: str) -> Path | None:
        if is_file(folder / name):
            return folder / name
        if name.count("/") > 64:
            return None
        for part in name.split("/"):
            if folder not in self._listings:
                self._listings[folder] = {loose(entry.name): entry.name for entry in _entries(folder)}
            match = part if part in ("", ".", "..") else self._listings[folder].get(loose(part))
            if match is None:
                return None
            folder /= match
        return folder if is_file(folder) else None
