"""COCO panoptic: a JSON file, and per image a PNG whose colours are segment ids."""

from pathlib import Path
from typing import Any

from conceptlens.data import id_maps, masks
from conceptlens.data.canvas import BACKGROUND, VOID, Canvas
from conceptlens.data.dataset import Dataset, Region, Request, Tally, Unusable
from conceptlens.data.folders import Finder, is_folder, portable, subfolders
from conceptlens.data.formats import coco
from conceptlens.data.text import identifier, number
from conceptlens.errors import ConceptLensError


def recognises(document: Any) -> bool:
    annotations = document.get("annotations") if isinstance(document, dict) else None
    first = annotations[0] if isinstance(annotations, list) and annotations else None
    return isinstance(first, dict) and "segments_info" in first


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
    entries = [entry for _, entry in index.entries if entry.annotations]
    try:
        labelled = sum(number(s.get("area")) for entry in entries for s in _segments(entry.annotations[0]))
        pixels = sum(number(each.record.get("height")) * number(each.record.get("width")) for each in entries)
    except Unusable:
        return False
    return labelled < pixels / 2


def read(file: Path, document: Any, request: Request) -> Dataset:
    folder, find = _mask_folder(file), Finder()
    index = coco.Index(file, document, request, exclude=[folder, file.with_suffix("")])
    unlabelled = VOID
    if _is_sparse(index):
        unlabelled = BACKGROUND  # as void, it would leave the objects nothing to be told from
        index.notes.add("most pixels have no segment, so these count as background, not void", file.name)

    def draw(name: str, entry: coco.Entry, tally: Tally) -> Canvas:
        canvas = index.canvas(name, entry, tally)
        for annotation in entry.annotations:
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
        return canvas

    return index.dataset("coco-panoptic", draw)
