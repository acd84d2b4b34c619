"""What the formats share in which one file lists many images with their labels."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from conceptlens.data import splits
from conceptlens.data.canvas import Canvas, scanner
from conceptlens.data.dataset import Dataset, LabelledImage, Origin, Request, Tally, Unusable
from conceptlens.data.folders import relative_name
from conceptlens.data.formats.base import Format, Source
from conceptlens.data.locate import Locator, NoImages
from conceptlens.data.text import recorded_size
from conceptlens.errors import ConceptLensError

T = TypeVar("T")


class NoLabels(ConceptLensError):
    """A label file with nothing in it."""

    def __init__(self, file: Path, lacking: str = "labels") -> None:
        super().__init__(f"{file} lists no {lacking}. Give a file with labels in it.")


@dataclass(frozen=True, slots=True)
class Listed(Generic[T]):
    """An image as a label file lists it."""

    name: str
    labels: T  # in any form: the format's own `draw` gets them
    id: int | str | None = None  # by default, the name
    size: tuple[Any, Any] = (None, None)  # height and width as the file writes them, if it does
    split: str | None = None  # as the file writes it, if it does
    place: str | None = None  # the path to look for, if it is more than the name


def _chosen(file: Path, images: Sequence[Listed[T]], split: str | None) -> list[Listed[T]]:
    if split is None:
        return list(images)
    if stated := {image.split: None for image in images if image.split}:
        wanted = splits.choose(stated, split)
        return [image for image in images if image.split in wanted]
    if own := splits.of_file(file):
        if not any(splits.matches(name, split) for name in (file.stem, own)):
            raise ConceptLensError(f"{file} is the split {own!r} already. Leave out --split.")
        return list(images)
    names = dict(splits.in_folders({image.name: None for image in images}, split))
    return [image for image in images if image.name in names]


def read_listed(
    format: str,
    file: Path,
    listed: Sequence[Listed[T]],
    draw: Callable[[Canvas, T], None],
    request: Request,
    notes: Tally | None = None,
    exclude: Collection[Path] = (),
) -> Dataset:
    """Chooses the split, finds the images outside the folders in `exclude`, and lets `draw` label each."""
    if not listed:
        raise NoLabels(file, "images")
    notes = notes or Tally()
    images = sorted(_chosen(file, listed, request.split), key=lambda image: image.name)
    locate = Locator([image.place or image.name for image in images], file, request, notes, exclude)

    def draw_image(name: str, image: Listed[T], tally: Tally) -> Canvas:
        path = locate(image.place or name)
        split = splits.of_folder(image.split) if image.split else splits.of_file(file)
        split = split or splits.of_folders(name) or splits.of_folder(path.parent.name)
        id = name if image.id is None else image.id
        canvas = Canvas(name, path, tally, recorded_size(*image.size), id, split)
        canvas.origin = Origin(file, name, image.split)
        draw(canvas, image.labels)
        return canvas

    return Dataset(
        format, scanner([(each.name, each) for each in images], draw_image, notes), len(images), file
    )


def read_files(
    source: Source,
    request: Request,
    found: Callable[[Source], Sequence[Path]],
    read_file: Callable[[Path, Request], Dataset],
) -> Dataset:
    """Reads the file that the user gave, or the topmost that are `found` in a folder: one, or one a split."""
    if source.is_file:
        return read_file(source.path, request)
    folder, candidates = source.path, found(source)
    if not candidates:
        raise ConceptLensError(f"{folder} holds no label file of this format. Give the file's path.")
    files = {
        relative_name(each, folder): each
        for each in candidates
        if len(each.parts) == len(candidates[0].parts)
    }
    request = replace(request, home=folder)
    if len(files) == 1 and not (request.split and splits.matches(next(iter(files)), request.split)):
        return read_file(candidates[0], request)
    chosen = splits.choose(files, request.split)
    request = replace(request, split=None)
    if len(chosen) == 1:
        return read_file(next(iter(chosen.values())), request)
    by_split = {splits.split_of(name) or "": name for name in chosen}
    if "" in by_split or len(by_split) < len(chosen):
        raise ConceptLensError(
            f"{folder} holds several label files. Give one: {', '.join(list(chosen)[:8])}."
        )
    parts, notes = {}, Tally()
    for split, name in by_split.items():
        try:
            parts[split] = read_file(chosen[name], request)
        except (NoImages, NoLabels) as fault:
            if not parts and name == list(chosen)[-1]:
                raise
            lacking = "whose images were not found" if isinstance(fault, NoImages) else "without labels"
            Unusable(f"split {lacking}").count(notes, name)
    return _joined(folder, parts, notes)


def _joined(folder: Path, parts: dict[str, Dataset], notes: Tally) -> Dataset:
    """Each split counts its ids anew, so its name goes before its images' names and ids."""

    def scan(tally: Tally) -> Iterator[LabelledImage]:
        tally.extend(notes)
        for split, part in parts.items():
            for image in part.scan(tally):
                apart = replace(image, name=f"{split}/{image.name}", id=f"{split}/{image.id}")
                yield apart if len(parts) > 1 else image

    first = next(iter(parts.values()))
    categories = {id: name for part in parts.values() for id, name in part.categories.items()}
    if not all(part.categories.items() <= categories.items() for part in parts.values()):
        # Classes are numbered by name, so a split that lacks one numbers the others differently.
        names = sorted({name for part in parts.values() for name in part.categories.values()})
        categories = dict(enumerate(names)) if first.kind == "classes" else {}
    groups = {name: group for part in parts.values() for name, group in part.supercategories.items()}
    length = sum(part.length or 0 for part in parts.values())
    return Dataset(first.format, scan, length, folder, categories, groups, first.kind)


def listed_format(
    name: str,
    found: Callable[[Source], Sequence[Path]],
    read_file: Callable[[Path, Request], Dataset],
    suffixes: tuple[str, ...] = (),
    takes: tuple[str, ...] = ("images",),
) -> Format:
    """The format whose label files `found` picks out of a source, and `read_file` reads one by one."""
    read = partial(read_files, found=found, read_file=read_file)
    return Format(name, lambda source: bool(found(source)), read, suffixes, takes)
