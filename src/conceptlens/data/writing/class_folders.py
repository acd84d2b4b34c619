"""Corrects class folders: an image that is relabelled goes into its new class's folder."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

from conceptlens.data.writing.base import Originals, Writer
from conceptlens.data.writing.edits import Edits
from conceptlens.data.writing.files import copy_file, data_files, inside, link_image


def _free(place: Path) -> Path:
    """Each class may have a `1.jpg`."""
    others = (place.with_stem(f"{place.stem}_{number}") for number in count(2))
    return next(each for each in others if not each.exists()) if place.exists() else place


def _write(originals: Originals, edits: Sequence[Edits], target: Path) -> Path:
    source, edited = originals.source, {each.image.path for each in edits}
    for file in data_files(source):
        if file not in edited:
            copy_file(file, target / file.relative_to(source))
    folders = {image.regions[0].concept: image.origin.path.name for image in originals.images if image.origin}
    for each in edits:
        (change,), origin = each.changes, each.image.origin
        if origin and change.concept and not change.removed:
            folder = origin.path.relative_to(source).parent / folders.get(
                change.concept, inside(change.concept)
            )
            link_image(each.image.path, _free(target / folder / each.image.path.relative_to(origin.path)))
    return target


WRITER = Writer(_write)
