"""What the writers share of formats in which one file lists many images."""

from collections.abc import Callable, Sequence
from pathlib import Path

from conceptlens.data import splits
from conceptlens.data.folders import is_folder
from conceptlens.data.writing.base import Originals, Writer
from conceptlens.data.writing.edits import Edits
from conceptlens.data.writing.files import copy_folder, inside, link_image, write_file
from conceptlens.errors import ConceptLensError

# Gives a label file's content with the edits of its images.
Correct = Callable[[Path, Sequence[Edits], Originals], bytes]


def listed_writer(correct: Correct, suffixes: tuple[str, ...]) -> Writer:
    def content(file: Path, originals: Originals, edits: Sequence[Edits]) -> bytes:
        own = [each for each in edits if each.image.origin and each.image.origin.path == file]
        return correct(file, own, originals) if own else file.read_bytes()

    def write_one_file(originals: Originals, edits: Sequence[Edits]) -> bytes:
        file, *others = originals.label_files
        if others:
            raise ConceptLensError(
                f"The labels are in {len(others) + 1} files, one for each split. Give a folder's name to -o."
            )
        return content(file, originals, edits)

    def write_folder(originals: Originals, edits: Sequence[Edits], target: Path) -> Path:
        source, files = originals.source, originals.label_files
        home = source if is_folder(source) else source.parent
        if not is_folder(source) and splits.of_folder(home.name) and not splits.split_of(source.stem):
            target /= home.name  # which alone tells the split
        if is_folder(source):
            copy_folder(source, target)
        elif originals.options.get("split"):  # the file holds the other splits too
            originals = Originals.read(source, {**originals.options, "split": None})
        for file in files:
            write_file(target / file.relative_to(home), content(file, originals, edits))
        for image in originals.images:
            if image.origin and not (is_folder(source) and image.path.is_relative_to(source)):
                file = target / image.origin.path.relative_to(home)
                name = inside(image.origin.name)
                if name.suffix.lower() != image.path.suffix.lower():
                    name = name.with_name(image.path.name)
                link_image(image.path, file.parent / (file.stem if len(files) > 1 else "images") / name)
        return target if is_folder(source) else target / source.name

    return Writer(write_folder, write_one_file, suffixes)
