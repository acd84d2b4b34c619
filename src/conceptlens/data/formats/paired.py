"""What the formats share in which each image has a label file, and their names say which is whose."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import product
from pathlib import Path

from conceptlens.data import splits
from conceptlens.data.canvas import Canvas, scanner
from conceptlens.data.dataset import Dataset, Request, Tally, Unusable
from conceptlens.data.folders import Stems, loose
from conceptlens.data.images import SUFFIXES

_WORD = re.compile(r"[^\W\d_]+|\d+")
_LABEL_ENDING = re.compile(r"[_.-](mask|seg|labels?|gt|l)$", re.IGNORECASE)
_LONGEST_AFFIX = 4  # words, of which `leftImg8bit` has three

Words = tuple[str, ...]


def key_of(name: str, roles: re.Pattern[str]) -> str:
    """A relative path without its suffix, and without the words in its folders' names that `roles` matches.

    `images/val/a.jpg`, `val/images/a.jpg` and `val_masks/a.png` all give `val/a`.
    """
    *folders, file = name.split("/")
    return "/".join([*filter(None, (roles.sub("", each) for each in folders)), file.rpartition(".")[0]])


def _by_folder(keys: Iterable[str]) -> dict[str, list[str]]:
    folders = defaultdict(list)
    for key in keys:
        folders[key.rpartition("/")[0]].append(key)
    return folders


def _cores(keys: list[str]) -> Iterator[dict[Words, str]]:
    """The files' names without more and more of the words that all of them start or end with.

    A number is never cut off from the rest, because it is what tells files apart.
    """
    names = [tuple(_WORD.findall(loose(key.rpartition("/")[2]))) for key in keys]
    first, shortest = names[0], min(map(len, names))
    lengths = range(1, min(_LONGEST_AFFIX + 1, shortest))
    starts = [n for n in lengths if first[n - 1].isalpha() and all(each[:n] == first[:n] for each in names)]
    ends = [n for n in lengths if first[-n].isalpha() and all(each[-n:] == first[-n:] for each in names)]
    for start, end in product([0, *starts], [0, *ends]):
        cores = {name[start : len(name) - end]: key for name, key in zip(names, keys, strict=True)}
        if start + end < shortest and len(cores) == len(keys):
            yield cores


def _by_affixes(images: list[str], labels: list[str]) -> dict[str, str]:
    """Label → image, in one folder whose names differ as `img_07` and `mask_07` or `7_sat` and `7_gt` do."""
    tries = product(_cores(images), _cores(labels))
    shared = ({core: (b[core], a[core]) for core in a.keys() & b.keys()} for a, b in tries)
    best = max(shared, key=len, default={})
    # One pair alone shows no rule, unless a number ties it.
    sure = len(best) > 1 or any(word.isdecimal() for core in best for word in core)
    return dict(best.values()) if sure else {}


def _by_ending(label: str, images: Mapping[str, object]) -> str | None:
    """For `a`, `a_mask` and `a.jpg`, which is the key of `a.jpg.png`."""
    stem, dot, suffix = label.rpartition(".")
    forms = (label, _LABEL_ENDING.sub("", label), stem if f"{dot}{suffix}".lower() in SUFFIXES else label)
    return next((form for form in forms if form in images), None)


def _unmatched_folders(
    images: Stems, labels: Stems, matched: Iterable[str]
) -> Iterator[tuple[list[str], list[str]]]:
    """The images and label files of folders that belong together, though none of their names fit."""
    image_folders, label_folders = _by_folder(images.files), _by_folder(labels.files)
    taken = {key.rpartition("/")[0] for key in matched}
    for folder in sorted(image_folders.keys() & label_folders.keys() - taken):
        yield image_folders[folder], label_folders[folder]
    # The folders' own names may differ too, as `PNGImages` and `PedMasks` do. Several folders of labels must
    # then be splits: they could also be classes, which pairing them would merge.
    lone = sorted(label_folders.keys() - image_folders.keys())
    free = sorted(image_folders.keys() - label_folders.keys())
    if not taken and len(set(map(splits.split_of, lone))) == len(lone):
        for folder in lone:
            split = splits.split_of(folder)
            fitting = (each for each in free if split is None or splits.split_of(each) in (None, split))
            if keys := [key for each in fitting for key in image_folders[each]]:
                yield keys, label_folders[folder]


def _match(images: Stems, labels: Stems, notes: Tally) -> dict[str, str]:
    """Each label file's key → its image's key. Looser rules apply only where no name in a folder fits."""
    matched = {key: image for key in labels.files if (image := _by_ending(key, images.files))}
    for image_keys, label_keys in _unmatched_folders(images, labels, list(matched)):
        if found := _by_affixes(image_keys, label_keys):
            label, image = min(found.items())
            example = f"{images.files[image][0].name} with {labels.files[label][0].name}"
            notes.add("folder whose files are paired by the part of their names that they share", example)
            matched |= found
    return matched


class PairedFiles:
    """Images and their label files, both with their keys as `key_of` makes them.

    `stated` holds the splits that a file states. Otherwise an image's folders show its split.
    """

    def __init__(
        self,
        images: Iterable[tuple[str, Path]],
        labels: Iterable[tuple[str, Path]],
        notes: Tally,
        stated: Mapping[Path, str] | None = None,
    ) -> None:
        self._images, own = Stems(images), Stems(labels)
        self.notes, self._stated = notes, stated or {}
        matched = _match(self._images, own, notes)
        self.count = len(matched)
        self._labels = Stems(
            (matched.get(key, key), path) for key, paths in own.files.items() for path in paths
        )
        self.label_files = [paths[0] for paths in self._labels.files.values()]

    def dataset(
        self,
        format: str,
        source: Path,
        request: Request,
        draw: Callable[[str, Path, Path | None, Tally], Canvas],
    ) -> Dataset:
        """`draw` gets an image's name, its path and its label file, if it has one."""

        def draw_pair(key: str, _: object, tally: Tally) -> Canvas:
            image, label = self._images.get(key), self._labels.get(key)
            if image is None:
                raise Unusable("image not found")
            canvas = draw(f"{key}{image.suffix}", image, label, tally)
            canvas.id = image.stem
            shown = (self._stated.get(image), canvas.split, image.parent.name, source.name)
            canvas.split = next(filter(None, map(splits.of_folder, filter(None, shown))), None)
            return canvas

        keys = splits.in_folders(self._images.files | self._labels.files, request.split)
        return Dataset(format, scanner(keys, draw_pair, self.notes), len(keys), source)
