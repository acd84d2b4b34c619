"""Corrects YOLO's text files, and writes a data.yaml that points at the copy."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import yaml

from conceptlens.data import class_lists, shapes
from conceptlens.data.dataset import Box, Tally, Unusable
from conceptlens.data.folders import is_file, is_folder, walk
from conceptlens.data.formats.base import Source
from conceptlens.data.formats.yolo import Files, find_files
from conceptlens.data.formats.yolo_layout import images_in, label_place, sources_of
from conceptlens.data.images import Size
from conceptlens.data.text import read_text
from conceptlens.data.writing.base import Annotations, Originals, Polygons, Writer
from conceptlens.data.writing.edits import Change, Edits, clipped
from conceptlens.data.writing.files import copy_file, encoded_like, ending, line_end, link_image, write_file


def _shares(points: np.ndarray, size: Size) -> list[str]:
    return [f"{value:.6f}" for value in (points / size[::-1]).ravel()]


def _centre_and_size(box: Box, size: Size) -> list[str]:
    start, end = np.reshape(clipped(box, size), (2, 2))
    return _shares(np.array([(start + end) / 2, end - start]), size)


def _polygon(words: list[str], size: Size) -> np.ndarray:
    """Without the score that may follow."""
    return shapes.points(words[1 : len(words) - (len(words) - 1) % 2]) * size[::-1]


class _Lines:
    """Writes lines as the data set's other lines are written."""

    def __init__(self, originals: Originals, files: Files) -> None:
        self._ids = {name: str(id) for id, name in reversed(originals.dataset.categories.items())}
        self._points, self._values = map(int, files.settings.get("kpt_shape") or (0, 0))
        regions = (region for image in originals.images for region in image.regions)
        self._only_polygons = not any(each.from_box for each in regions)

    def changed(self, words: list[str], change: Change, size: Size) -> list[str]:
        words = [self._ids[change.concept] if change.concept else words[0], *words[1:]]
        if change.box and (self._points or len(words) <= 6):
            words[1:5] = _centre_and_size(change.box, size)
        elif change.box:
            outline = _shares(change.points(_polygon(words, size), size), size)
            words[1 : len(outline) + 1] = outline
        if change.shifted and self._points:
            for at in range(5, len(words) - 1, self._values):
                if (point := shapes.points(words[at : at + 2])).any():
                    words[at : at + 2] = _shares(change.points(point * size[::-1], size), size)
        return words

    def added(self, concept: str, box: Box, size: Size, as_polygon: bool) -> list[str]:
        place = _shares(shapes.corners(box), size) if as_polygon else _centre_and_size(box, size)
        return [self._ids[concept], *place, *["0"] * (self._points * self._values)]

    def corrected(self, file: Path | None, edits: Edits) -> bytes:
        """The reader skips a line that repeats another, so it is changed along with that one."""
        text, size = read_text(file) if file else "", edits.image.size
        lines, end = text.splitlines(keepends=True), line_end(text)
        changes = {tuple(lines[int(change.region.id) - 1].split()): change for change in edits.changes}
        result = []
        for line in lines:
            if (change := changes.get(tuple(line.split()))) is None:
                result.append(line)
            elif not change.removed:
                result.append(" ".join(self.changed(line.split(), change, size)) + (ending(line) or end))
        if edits.additions and result and not ending(result[-1]):
            result.append(end)
        # Ultralytics refuses a file that mixes boxes and polygons.
        lengths = [len(line.split()) for line in result if line.strip()]
        as_polygon = not self._points and (max(lengths) > 6 if lengths else self._only_polygons)
        result += [
            " ".join(self.added(each.concept, each.box, size, as_polygon)) + end for each in edits.additions
        ]
        return encoded_like("".join(result), file.read_bytes() if file else b"")


class _Layout:
    """Where each file goes in the copy. Text files go where Ultralytics looks for them."""

    def __init__(self, files: Files, originals: Originals, target: Path) -> None:
        listed = files.settings_file and not originals.request.images
        self.splits = (
            sources_of(files.settings_file, files.settings, Tally()) if listed and files.settings_file else {}
        )
        self._target, self._home = target, files.home
        images = [image for _, (image, _) in files.images]
        folders = {image.parent for image in images}
        folders |= {source for sources in self.splits.values() for source in sources if is_folder(source)}
        if self.splits and all(folder.is_relative_to(files.home) for folder in folders):
            self._base, self._top = files.home, target
        elif self.splits:
            base = Path(os.path.commonpath(folders))
            self._base = next(
                (each.parent for each in (base, *base.parents[:1]) if each.name == "images"), base
            )
            self._top = target
        else:
            name, (image, _) = files.images[0]
            self._base = image.parents[name.count("/")]
            self._top = target if self._base == files.home else target / "images"

    def place(self, path: Path) -> Path:
        return self._top / path.relative_to(self._base)

    def label(self, image: Path, label: Path | None) -> Path:
        """A text file that lies beside its image stays there."""
        place = self.place(image).relative_to(self._target)
        if not label or label.parent != image.parent:
            place = label_place(Path("/", place)).relative_to("/")
        return self._target / place.with_name(label.name if label else f"{image.stem}.txt")

    def entry(self, source: Path, name: str) -> str:
        """What data.yaml says for a folder of images or a list of them. A list is written anew as `name`."""
        if is_folder(source):
            return self.place(source).relative_to(self._target).as_posix()
        places = (self.place(image).relative_to(self._target) for image in images_in(source, self._home))
        write_file(self._target / name, "".join(f"./{place.as_posix()}\n" for place in places).encode())
        return name


def _settings(file: Path, layout: _Layout, has_splits: bool) -> bytes:
    """The data.yaml without `path`, and with its splits relative to itself. The rest keeps its spelling."""
    document = yaml.compose(read_text(file), yaml.SafeLoader)
    assert document  # the reader has accepted the file
    before, pairs = yaml.serialize(document, allow_unicode=True), []
    for key, value in document.value:
        if sources := layout.splits.get(key.value):
            names = (f"{key.value}{f'_{number}' if number else ''}.txt" for number in range(len(sources)))
            entries = list(map(layout.entry, sources, names))
            if entries != [value.value]:
                value = yaml.compose(yaml.safe_dump(entries[0] if len(entries) == 1 else entries))
        if key.value != "path" and (has_splits or key.value not in ("train", "val", "valid", "test")):
            pairs.append((key, value))
    document.value = pairs
    after = yaml.serialize(document, allow_unicode=True)
    return file.read_bytes() if after == before else after.encode()


def _write_class_names(files: Files, layout: _Layout, target: Path) -> None:
    if files.settings_file:
        content = _settings(files.settings_file, layout, bool(layout.splits))
        write_file(target / files.settings_file.name, content)
    lists = [each for each in walk(files.home, {".txt", ".names"}, depth=3) if class_lists.is_list(each)]
    for file in lists:
        copy_file(file, target / file.relative_to(files.home))
    if files.classes.names and not files.settings_file and not lists:
        names = {
            "names": files.classes.names,
            "kpt_shape": list(map(int, files.settings.get("kpt_shape") or ())),
        }
        content = yaml.safe_dump(
            {key: value for key, value in names.items() if value}, allow_unicode=True
        ).encode()
        write_file(target / "data.yaml", content)


def _write(originals: Originals, edits: Sequence[Edits], target: Path) -> Path:
    files = find_files(Source(originals.source), originals.request, Tally())
    layout, lines = _Layout(files, originals, target), _Lines(originals, files)
    by_path = {each.image.path: each for each in edits}
    for _, (image, _) in files.images:
        link_image(image, layout.place(image))
        try:
            label = files.labels(image)
        except Unusable:  # two files could be meant, and the reader has skipped the image
            continue
        if image in by_path:
            write_file(layout.label(image, label), lines.corrected(label, by_path[image]))
        elif label:
            copy_file(label, layout.label(image, label))
    _write_class_names(files, layout, target)
    return target / files.settings_file.name if files.settings_file and is_file(originals.source) else target


def _stated_polygons(annotations: Annotations) -> Iterator[Polygons | None]:
    for image, region in annotations:
        assert image.origin
        words = read_text(image.origin.path).splitlines()[int(region.id) - 1].split()
        yield None if region.from_box else [_polygon(words, image.size)]


WRITER = Writer(_write, polygons=_stated_polygons)
