"""Writes a corrected copy of a data set. Each format is a module here, and an entry in `WRITERS`.

What is written is read back and compared with what was meant, so an unusual layout cannot go wrong unnoticed.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from conceptlens.data import splits
from conceptlens.data.dataset import LabelledImage, Tally
from conceptlens.data.formats import open_dataset
from conceptlens.data.writing import class_folders, coco, csv_rows, labelme, new_coco, voc, yolo
from conceptlens.data.writing.base import Originals, Writer
from conceptlens.data.writing.edits import Edits
from conceptlens.errors import ConceptLensError
from conceptlens.outputs import Output, OutputFolder
from conceptlens.progress import track

WRITERS = {
    "coco": coco.WRITER,
    "yolo": yolo.WRITER,
    "voc": voc.WRITER,
    "labelme": labelme.WRITER,
    "class-folders": class_folders.WRITER,
    "csv-boxes": csv_rows.BOXES,
    "csv": csv_rows.CLASSES,
}
AS_COCO = new_coco.WRITER


@dataclass(frozen=True)
class Written:
    """`open_dataset(data, **options)` opens the corrected labels."""

    data: Path
    options: Mapping[str, Any]
    link: Path | None = None  # to the images' folder, if one had to be put beside a label file


def own_writer(originals: Originals) -> Writer | None:
    """None for a format that is not written, and for labels that lie in masks or in no file."""
    in_files = all(image.origin for image in originals.images if image.regions)
    return WRITERS.get(originals.dataset.format) if in_files else None


def write_corrected(
    originals: Originals, edits: Sequence[Edits], writer: Writer, output: Output | OutputFolder
) -> Written:
    kept = ("boxes",) if writer is AS_COCO else ("format", "split", "boxes", "class_names", "mask_values")
    options = {name: originals.options[name] for name in kept if originals.options.get(name)}
    corrected = {each.image.name: each.applied() for each in edits}
    meant = Counter(_summaries(corrected.get(image.name, image) for image in originals.images))
    if isinstance(output, Output):
        return _write_file(originals, edits, writer, output, options, meant)
    with output.writing() as folder:
        data = writer.folder(originals, edits, folder)
        if not _reads_as(meant, data, options):
            raise ConceptLensError(
                "Nothing was written, because a corrected copy of these labels does not read back as it "
                "should. Their layout is unusual: --as-coco writes them as a COCO file instead."
            )
        return Written(output.path / data.relative_to(folder), options)


Summary = tuple[str, tuple[str, ...]]


def _summaries(images: Iterable[LabelledImage]) -> Iterator[Summary]:
    """For each image with labels, its content's hash and the concepts of its distinct regions."""
    for image in images:
        if distinct := {(region.concept, region.mask["counts"]) for region in image.regions}:
            yield image.digest, tuple(sorted(concept for concept, _ in distinct))


def _reads_as(meant: Counter[Summary], data: Path, options: Mapping[str, Any]) -> bool:
    found: Counter[Summary] = Counter()
    with suppress(ConceptLensError), TemporaryDirectory() as spool:
        dataset = open_dataset(data, spool=Path(spool), **options)
        for summary in _summaries(track(dataset.scan(Tally()), "Checking the copy", dataset.length)):
            if summary not in meant:
                return False
            found[summary] += 1
    return found == meant


def _image_folder(originals: Originals, writer: Writer) -> Path:
    """The folder in which the names in the new file start."""
    if writer is not AS_COCO:
        for image in originals.images:
            name = image.origin.name if image.origin else image.name
            if image.path.as_posix().endswith(f"/{name}"):
                return image.path.parents[name.count("/")]
    return Path(os.path.commonpath([image.path.parent for image in originals.images]))


def _write_file(
    originals: Originals,
    edits: Sequence[Edits],
    writer: Writer,
    output: Output,
    options: dict[str, Any],
    meant: Counter[Summary],
) -> Written:
    """Where the images are not found from the file's place, a link named like the file leads to them."""
    assert writer.file
    if (
        "split" in options
        and splits.of_file(originals.source)
        and not any(image.origin and image.origin.split for image in originals.images)
    ):
        del options["split"]  # the file was that split, and the new one may be named otherwise
    with output.writing() as temporary:
        temporary.write_bytes(writer.file(originals, edits))
    file, images = output.path.absolute(), _image_folder(originals, writer)
    if _reads_as(meant, file, options):
        return Written(file, options)
    with suppress(OSError):  # the name is taken, or the system allows no links
        (link := file.with_suffix("")).symlink_to(images, target_is_directory=True)
        if _reads_as(meant, file, options):
            return Written(file, options, link)
        link.unlink()
    options["images"] = originals.options.get("images") or str(images)
    if _reads_as(meant, file, options):
        return Written(file, options)
    file.unlink()
    raise ConceptLensError(
        f"The images would not be found from {output.path}. Give a folder's name to -o: it gets the "
        "images too."
    )
