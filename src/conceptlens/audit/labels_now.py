"""A study's labels as they are now, in the form that the writers take."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from conceptlens.data.dataset import Dataset, LabelledImage, Region, Rle
from conceptlens.data.writing.base import Originals
from conceptlens.errors import ConceptLensError
from conceptlens.progress import note
from conceptlens.store.folder import StudyFolder


def labels_now(folder: StudyFolder) -> Originals:
    """The study's labels, read again from their files. Labels that came from Python are the study's own."""
    if folder.data.source is None:
        return _stored_labels(folder)
    if not Path(folder.data.source).exists():
        raise ConceptLensError(
            f"The study's labels, {folder.data.source}, are gone. If they have moved, run `conceptlens fit` "
            "again with their new place: it fits only what changed."
        )
    return Originals.read(folder.data.source, folder.data.label_options(), folder.path / "images")


def stored_region(line: Any) -> Region:
    """A line of `StudyFolder.regions`."""
    mask, box = Rle(size=[line.height, line.width], counts=line.mask), tuple(line.box.tolist())
    return Region(line.concept, line.annotation_id, mask, line.crowd, line.from_box, box, line.difficult)


def _stored_labels(folder: StudyFolder) -> Originals:
    if folder.data.concepts:
        note(
            "These labels came from Python, so the copy holds only the concepts that the study was "
            "fitted with."
        )
    regions, images = defaultdict(list), []
    for line in folder.regions.itertuples():
        regions[line.image].append(stored_region(line))
    for line in folder.images.itertuples():
        file = folder.image_file(line)
        void = Rle(size=list(file.size), counts=line.void) if isinstance(line.void, bytes) else None
        own, id = tuple(regions[line.image]), line.image_id if isinstance(line.image_id, int | str) else None
        images.append(
            LabelledImage(line.image, file.path, file.digest, file.size, own, file.upright, void, id)
        )
    data = folder.data
    categories = {pair[0]: pair[1] for pair in data.categories}
    dataset = Dataset(
        data.format, lambda _: iter(images), len(images), None, categories, data.supercategories, data.kind
    )
    return Originals(dataset, tuple(images), {})
