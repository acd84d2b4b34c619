"""Finds the images that a label file lists."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from conceptlens.data import splits
from conceptlens.data.dataset import Request, Tally
from conceptlens.data.folders import HEIC, Finder, Stems, endings, is_folder, subfolders
from conceptlens.data.images import SUFFIXES
from conceptlens.errors import ConceptLensError

IMAGE_FOLDERS = ("images", "JPEGImages", "imgs", "img", "image", "input_images", "leftImg8bit", "data")
# A folder's role is its name or its name's last word, as in `masks`, `val_masks`, `valannot` and `PedMasks`.
_WORD_START = r"(?:^|[_ -]|(?<=train)|(?<=val)|(?<=test))"
_MASK_WORDS = "masks?|annotations|annots?|ann_dir|labels?|segmentations?|seg|gt|ground[_ -]?truths?|trimaps"
MASK_FOLDER = re.compile(rf"(?:{_WORD_START}(?:{_MASK_WORDS})|(?-i:Masks?))$", re.IGNORECASE)
IMAGE_FOLDER = re.compile(rf"(?:^|[_ -])(?:{'|'.join(IMAGE_FOLDERS)}|img_dir)$", re.IGNORECASE)
_PROBES = 100
_DEPTH = 3
_MOST_FOLDERS = 1000  # on one level


class NoImages(ConceptLensError):
    """None of the listed images was found."""


def usual_folders(file: Path) -> list[Path]:
    """Where the images of `annotations/instances_val.json` usually are, most likely first."""
    words = file.stem.split("_")
    names = ["_".join(words[start:]) for start in range(len(words))]
    homes = [file.parent, file.parent.parent]
    parents = [folder for home in homes for folder in (*(home / name for name in IMAGE_FOLDERS), home)]
    by_split = [parent / split for parent in parents for split in names if split]
    beside = [file.parent / name for name in IMAGE_FOLDERS] + [file.parent]
    return [*by_split, *beside, *(parent / file.parent.name for parent in parents), *parents]


def _below(home: Path, file: Path) -> Iterator[Path]:
    """The folders in the top levels of `home`, and those of a data set that keeps `TASK/annotations/`."""
    level = [home]
    for _ in range(_DEPTH):
        level = [each for folder in level for each in subfolders(folder)][:_MOST_FOLDERS]
        yield from level
    if file.parent.name.lower() == "annotations" and len(file.parents) > 2:
        yield from [images := file.parents[2] / "images", *subfolders(images)]


def _may_hold(folder: Path, split: str | None) -> bool:
    """False for a folder that is named after another split."""
    own = splits.split_of(folder.name) or splits.of_folder(folder.parent.name)
    return not split or not own or splits.matches(own, split)


class _AnySuffix:
    """Finds the one image that has a name, whatever its suffix."""

    def __init__(self) -> None:
        self._listings: dict[Path, Stems] = {}

    def __call__(self, folder: Path, name: str) -> Path | None:
        path = folder / name
        if path.parent not in self._listings:
            self._listings[path.parent] = Stems.under(path.parent, SUFFIXES, depth=1)
        files = self._listings[path.parent].files
        stem = unicodedata.normalize("NFC", path.name)
        found = files.get(stem) or (
            files.get(stem.rpartition(".")[0], []) if path.suffix[1:2].isalpha() else []
        )
        return found[0] if len(found) == 1 else None


class Locator:
    """Chooses folders by a sample of the names, and then finds each name in them.

    A second folder is used only if it shares no name with the first, so that a missing `val/1.jpg` is never
    replaced by `train/1.jpg`. Likewise, a name loses its leading folders only while it stays unique.
    """

    def __init__(
        self, names: Sequence[str], file: Path, request: Request, notes: Tally, exclude: Collection[Path] = ()
    ) -> None:
        is_heic = names[0].lower().endswith(HEIC)  # so that their conversions are found
        self._find: Callable[[Path, str], Path | None] = _AnySuffix() if is_heic else Finder()
        self._names = names
        self._endings: Counter[str] | None = None
        self._probes = names[:: max(1, len(names) // _PROBES)]
        self._folders = self._search(file, request, notes, lambda folder: folder not in exclude)
        if not self._folders:
            # The images were converted, or are listed without a suffix. Masks would now fit as well.
            self._find = _AnySuffix()
            self._folders = self._search(
                file,
                request,
                notes,
                lambda folder: folder not in exclude and not any(map(MASK_FOLDER.search, folder.parts[-2:])),
            )
            if self._folders and PurePosixPath(names[0]).suffix.lower() in SUFFIXES:
                notes.add("label file whose images were found with another suffix", file.name)
        if not self._folders:
            where = f"in {request.images}" if request.images else "near it"
            raise NoImages(
                f"None of the images that {file} lists, such as {names[0]!r}, is {where}. Give their folder "
                "with --images."
            )

    def _search(
        self, file: Path, request: Request, notes: Tally, allowed: Callable[[Path], bool]
    ) -> list[Path]:
        """The usual folders that hold the images; failing these, those nearby, and then deeper ones."""
        if images := request.images:
            likely = [images, *(images / folder.name for folder in usual_folders(file))]
            nearby = subfolders(images)
        else:
            likely = usual_folders(file)
            nearby = [*subfolders(file.parent), *subfolders(file.parent.parent)[:_PROBES]]
        if found := self._choose(filter(allowed, likely)):
            return found
        split = splits.of_file(file)
        for folders in (nearby, _below(images or request.home or file.parent, file)):
            fitting = (each for each in folders if allowed(each) and _may_hold(each, split))
            if found := self._choose(fitting, strict=True):
                for folder in found:
                    notes.add("folder in which the images were found by their names", str(folder))
                return found
        return []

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
