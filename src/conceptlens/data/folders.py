"""Lists and finds files in users' folders."""

import os
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path

# What archivers, network drives and operating systems leave beside users' files.
_CLUTTER = {"__MACOSX", "@eaDir", "__pycache__", "$RECYCLE.BIN", "lost+found"}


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


def subfolders(folder: Path) -> list[Path]:
    return [folder / entry.name for entry in _entries(folder) if entry.is_dir()]


def subfolder(folder: Path, names: Collection[str]) -> Path | None:
    """The first of `names` that is a folder in `folder`, in any case."""
    present = {loose(each.name): each for each in subfolders(folder)}
    return next((present[loose(name)] for name in names if loose(name) in present), None)


def walk(folder: Path, suffixes: Collection[str], depth: int = 32) -> Iterator[Path]:
    """The visible files with one of `suffixes`, level by level and by name. Links are followed once."""
    level, seen = [folder], {folder.resolve()}
    for _ in range(depth):
        below = []
        for parent in level:
            for entry in _entries(parent):
                path = parent / entry.name
                if not entry.is_dir():
                    if path.suffix.lower() in suffixes:
                        yield path
                elif (real := path.resolve()) not in seen:
                    seen.add(real)
                    below.append(path)
        level = below


def relative_name(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()


class Finder:
    """Finds a file whose name was written on another system. Lists a folder only after an exact miss."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, str]] = {}

    def __call__(self, folder: Path, name: str) -> Path | None:
        if is_file(folder / name):
            return folder / name
        for part in name.split("/"):
            if folder not in self._listings:
                self._listings[folder] = {loose(entry.name): entry.name for entry in _entries(folder)}
            match = part if part in ("", ".", "..") else self._listings[folder].get(loose(part))
            if match is None:
                return None
            folder /= match
        return folder if is_file(folder) else None
