"""The annotations that are probably wrong or absent, as a COCO file for a labelling tool."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from conceptlens.audit.labels_now import labels_now, stored_region
from conceptlens.audit.result import Suspect, Suspects
from conceptlens.data import masks
from conceptlens.data.dataset import Region
from conceptlens.data.writing import own_writer
from conceptlens.data.writing.base import Polygons
from conceptlens.data.writing.coco import bbox
from conceptlens.data.writing.new_coco import category_ids, category_records, coco_ids, shape_of
from conceptlens.errors import ConceptLensError
from conceptlens.outputs import Output
from conceptlens.progress import note
from conceptlens.store.folder import StudyFolder

INFO = {"description": "Suspect annotations, exported by conceptlens"}
Record = dict[str, Any]
Entry = tuple[str, Region, Record]  # an image's name, an annotation in it, and that one's attributes


def export_suspects(folder: StudyFolder, found: Suspects, output: Output, top: int | None = None) -> None:
    """Writes the likely suspects, or else the first `top`."""
    if top is not None and top < 1:
        raise ConceptLensError(f"--top must be 1 or more, not {top}.")
    chosen = [each for each in found.items if each.likely] if top is None else found.select(top=top)
    if not chosen and found.items:
        note("No suspect is likely, so the file has no annotations. --top N takes the most suspect.")
    elif not chosen:
        note("There is no suspect, so the file has no annotations.")
    with output.writing() as temporary:
        temporary.write_text(json.dumps(_document(folder, _entries(folder, chosen))), "utf-8")


def _entries(folder: StudyFolder, suspects: Sequence[Suspect]) -> list[Entry]:
    """Each annotation once, with its first suspect. An object without a label is its proposed box."""
    regions = defaultdict(list)
    for line in folder.regions[folder.regions["image"].isin({each.image for each in suspects})].itertuples():
        regions[line.image, str(line.annotation_id)].append(stored_region(line))
    sizes = {line.image: (line.height, line.width) for line in folder.images.itertuples()}
    entries: dict[tuple[str, str], Entry] = {}
    for suspect in suspects:
        attributes = {"suspect": suspect.kind, "suggested": suspect.suggested, "suspect_score": suspect.score}
        if suspect.action == "add":
            mask = masks.from_box(suspect.box, sizes[suspect.image])
            proposed = Region(suspect.concept, suspect.id, mask, from_box=True, box=suspect.box)
            entries[suspect.image, suspect.id] = suspect.image, proposed, attributes | {"proposed": True}
        if suspect.action in ("move", "repaint"):
            attributes["suggested_bbox"] = " ".join(map(str, bbox(suspect.box)))
        own = [regions[suspect.image, str(id)][0] for id in suspect.annotation_ids]
        for region, other in zip(own, reversed(own), strict=True):
            also = other.concept if suspect.kind == "twice" else None
            entry = suspect.image, region, {"annotation_id": region.id, **attributes, "also_labelled": also}
            entries.setdefault((suspect.image, str(region.id)), entry)
    return list(entries.values())


def _stated_polygons(folder: StudyFolder, entries: Sequence[Entry]) -> dict[int, Polygons | None]:
    """By place in `entries`: the outlines as the label files give them. The study itself keeps only masks."""
    if folder.data.source is None or all(region.from_box for _, region, _ in entries):
        return {}
    try:
        originals = labels_now(folder)
    except ConceptLensError:
        note("The label files cannot be read any more, so the outlines are traced from the study's masks.")
        return {}
    writer = own_writer(originals)
    if writer is None or writer.polygons is None:
        return {}
    now = {
        (each.name, region.mask["counts"]): (each, region)
        for each in originals.images
        for region in each.regions
    }
    found = {place: now.get((name, region.mask["counts"])) for place, (name, region, _) in enumerate(entries)}
    unchanged = {place: pair for place, pair in found.items() if pair}
    return dict(zip(unchanged, writer.polygons(list(unchanged.values())), strict=True))


def _document(folder: StudyFolder, entries: Sequence[Entry]) -> Record:
    """Ids are the labels' own where COCO allows. All concepts are listed, for a tool to offer."""
    images = folder.images[folder.images["image"].isin({name for name, _, _ in entries})]
    image_ids = dict(zip(images["image"], coco_ids(images["image_id"].tolist()), strict=True))
    categories = category_ids(folder.data.categories, folder.regions["concept"].unique())
    # A proposal's id must differ from those of all annotations, also of those that are not exported.
    own = [attributes.get("annotation_id") for _, _, attributes in entries]
    taken = [id for id in folder.regions["annotation_id"].tolist() if isinstance(id, int)]
    ids = coco_ids([*own, max(taken, default=0) + 1])[:-1]
    polygons = _stated_polygons(folder, entries)
    return {
        "info": INFO,
        "licenses": [],
        "images": [
            {"id": image_ids[each.image], "file_name": each.image, "height": each.height, "width": each.width}
            for each in images.itertuples()
        ],
        "categories": category_records(categories, folder.data.supercategories),
        "annotations": [
            {"id": ids[place], "image_id": image_ids[name], "category_id": categories[region.concept]}
            | shape_of(region, polygons.get(place))
            | {"attributes": {key: value for key, value in attributes.items() if value is not None}}
            for place, (name, region, attributes) in enumerate(entries)
        ],
    }
