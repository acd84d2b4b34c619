"""COCO panoptic: a JSON file, and per image a PNG whose colours are segment ids."""

from functools import partial
from pathlib import Path
from typing import Any

from conceptlens.data import id_maps, masks
from conceptlens.data.canvas import BACKGROUND, VOID, Canvas
from conceptlens.data.dataset import Dataset, Region, Request, Unusable
from conceptlens.data.folders import Finder, is_folder, portable, subfolders
from conceptlens.data.formats import coco
from conceptlens.data.formats.base import Format, Source
from conceptlens.data.formats.listed import read_files
from conceptlens.data.text import identifier, number, peek
from conceptlens.errors import ConceptLensError


def _is_panoptic(file: Path) -> bool:
    """By its keys. A large file's ends may show only its images and its categories, which have `isthing`."""
    text = peek(file)
    return b'"segments_info"' in text or (b'"isthing"' in text and b'"category_id"' not in text)


def _recognises(source: Source) -> bool:
    return any(map(_is_panoptic, coco.label_files(source)[:1]))


def _files(source: Source) -> list[Path]:
    return list(filter(_is_panoptic, coco.candidates(source)))


def _mask_folder(file: Path) -> Path:
    named = [file.with_suffix(""), file.parent.parent / file.stem]
    similar = [folder for folder in subfolders(file.parent) if "panoptic" in folder.name.lower()]
    for folder in named + (similar if len(similar) == 1 else []):
        if is_folder(folder):
            return folder / folder.name if is_folder(folder / folder.name) else folder
    raise ConceptLensError(f"The PNG masks of {file} were not found. Put them in {named[0]}.")


def _segments(annotation: coco.Record) -> list[coco.Record]:
    segments = annotation.get("segments_info")
    if not isinstance(segments, list) or not all(isinstance(each, dict) for each in segments):
        raise Unusable("annotation has no list named 'segments_info'")
    return segments


def _is_sparse(index: coco.Index) -> bool:
    """Whether most pixels have no segment, as in an export in which only objects were labelled."""
    images = [image for image in index.images if image.labels]
    try:
        labelled = sum(number(each.get("area")) for image in images for each in _segments(image.labels[0]))
        pixels = sum(number(image.size[0]) * number(image.size[1]) for image in images)
    except Unusable:
        return False
    return labelled < pixels / 2


def _read_file(file: Path, request: Request) -> Dataset:
    folder, find = _mask_folder(file), Finder()
    index = coco.Index(file)
    unlabelled = VOID
    if _is_sparse(index):
        unlabelled = BACKGROUND  # as void, it would leave the objects nothing to be told from
        index.notes.add("most pixels have no segment, so these count as background, not void", file.name)

    def draw(canvas: Canvas, annotations: list[coco.Record]) -> None:
        for annotation in annotations:
            mask_name = portable(str(annotation.get("file_name")))
            ids = id_maps.packed(id_maps.read_pixels(find(folder, mask_name) or folder / mask_name))
            masks.check_fit(id_maps.size_of(ids), canvas.size)
            found: dict[int | str, Any] = dict(id_maps.separate(ids))
            for segment in _segments(annotation):
                with canvas.annotation(segment.get("id")):
                    id = identifier(segment.get("id"))
                    if id not in found:
                        raise Unusable("segment that is not in its PNG")
                    mask, concept = found.pop(id), index.concept(segment.get("category_id"))
                    canvas.add(
                        Region(concept, id, mask, coco.is_crowd(segment), box=coco.stated_box(segment))
                    )
            for id, mask in found.items():
                if id == 0:
                    canvas.add(Region(unlabelled, id, mask))
                else:
                    canvas.skip(id, "id in the PNG that 'segments_info' does not list")

    return index.dataset("coco-panoptic", draw, request, exclude=[folder, file.with_suffix("")])


FORMAT = Format("coco-panoptic", _recognises, partial(read_files, found=_files, read_file=_read_file))
