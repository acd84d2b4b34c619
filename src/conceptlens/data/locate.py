"""Finds the images that a label file lists."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from conceptlens.data.folders import Finder, endings, is_folder, subfolders
from conceptlens.data.splits import matches, split_of
from conceptlens.errors import ConceptLensError

IMAGE_FOLDERS = ("images", "JPEGImages", "imgs", "img", "image", "input_images", "leftImg8bit", "data")
_PROBES = 100


class NoImages(ConceptLensError):
    """None of the listed images was found."""


def usual_folders(file: Path) -> list[Path]:
    """Where the images of `annotations/instances_val.json` usually are, most likely first."""
    words = file.stem.split("_")
    splits = ["_".join(words[start:]) for start in range(len(words))]
    homes = [file.parent, file.parent.parent]
    parents = [folder for home in homes for folder in (*(home / name for name in IMAGE_FOLDERS), home)]
    by_split = [parent / split for parent in parents for split in splits if split]
    beside = [file.parent / name for name in IMAGE_FOLDERS] + [file.parent]
    return [*by_split, *beside, *(parent / file.parent.name for parent in parents), *parents]


class Locator:
    """Chooses folders by a sample of the names, and then finds each name in them.

    A second folder is used only if it shares no name with the first, so that a missing `val/1.jpg` is never
    replaced by `train/1.jpg`. Likewise, a name loses its leading folders only while it stays unique.
    """

    def __init__(
        self, names: Sequence[str], file: Path, images: Path | None, exclude: Collection[Path] = ()
    ) -> None:
        self._find = Finder()
        self._names = names
        self._endings: Counter[str] | None = None
        self._probes = names[:: max(1, len(names) // _PROBES)]
        if images:
            likely = [images, *(images / folder.name for folder in usual_folders(file))]
            others = subfolders(images)
        else:
            likely = usual_folders(file)
            others = [*subfolders(file.parent), *subfolders(file.parent.parent)[:_PROBES]]
        if split := (split_of(file.stem) or split_of(file.parent.name) or "").rstrip("0123456789"):
            others = [each for each in others if not split_of(each.name) or matches(each.name, split)]
        self._folders = self._choose(each for each in likely if each not in exclude)
        self.unusual = (
            [] if self._folders else self._choose((e for e in others if e not in exclude), strict=True)
        )
        self._folders += self.unusual
        if not self._folders:
            raise NoImages(
                f"None of the images that {file} lists, such as {names[0]!r}, is "
                f"{f'in {images}' if images else 'near it'}. Give their folder with --images."
            )

    def __call__(self, name: str) -> Path:
        """The image's path, or where it should have been."""
        found = (self._in(folder, name) for folder in self._folders)
        return next(filter(None, found), self._folders[0] / name)

    def _choose(self, folders: Iterable[Path], strict: bool = False) -> list[Path]:
        hits = {
            folder: {name: path for name in self._probes if (path := self._in(folder, name))}
            for folder in dict.fromkeys(folders)
            if is_folder(folder)
        }
        chosen: list[Path] = []
        taken: dict[str, Path] = {}
        for folder in sorted(hits, key=lambda each: -len(hits[each])):
            clashes = [n for n, path in hits[folder].items() if n in taken and not path.samefile(taken[n])]
            if clashes and strict:
                raise ConceptLensError(
                    f"{clashes[0]!r} is both in {chosen[0]} and in {folder}. Choose one with --images."
                )
            if not clashes and hits[folder].keys() - taken.keys():
                chosen.append(folder)
                taken |= hits[folder]
        return chosen

    def _in(self, folder: Path, name: str) -> Path | None:
        if path := self._find(folder, name):
            return path
        if self._endings is None:
            self._endings = Counter(ending for each in self._names for ending in {each, *endings(each)})
        found = (self._find(folder, ending) for ending in endings(name) if self._endings[ending] == 1)
        return next(filter(None, found), None)
