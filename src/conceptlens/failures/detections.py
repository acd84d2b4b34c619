"""Reads a COCO results file, and puts detections into a study's terms: its image names and its concepts."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from conceptlens.data import masks
from conceptlens.data.dataset import Unusable
from conceptlens.data.text import MAX_COLLECTION_BYTES, identifier, read_json, shown
from conceptlens.errors import ConceptLensError
from conceptlens.failures.classes import concept_by_id, concept_by_name
from conceptlens.failures.matching import BOX
from conceptlens.store.folder import StudyFolder
from conceptlens.wording import counted

FORM = 'A COCO results file is a list of {"image_id", "category_id", "bbox": [x, y, width, height], "score"}.'


@dataclass(frozen=True)
class DetectionTable:
    source: str  # for messages
    # As `analysis.matching` takes it, with the column `id` where the classes came as numbers. A class that is
    # no concept keeps a name of its own.
    table: pd.DataFrame
    concepts: set[str]  # those that the detector has a class for
    notes: list[str]


def read_detections(folder: StudyFolder, given: Path | str | Sequence[Mapping[str, Any]]) -> DetectionTable:
    """From a COCO results file, or from the list that such a file holds."""
    path = given if isinstance(given, Path | str) else "the list"
    try:
        if isinstance(given, Path | str):
            entries = read_json(Path(given), MAX_COLLECTION_BYTES)
        else:  # through JSON, which turns arrays and tensors into lists and numbers
            entries = json.loads(json.dumps(given, default=lambda value: value.tolist()))
        if not isinstance(entries, list) or not entries:
            raise Unusable("it is not a list of predictions")
        table = _table(folder, entries)
    except Unusable as error:
        cause = str(error).replace("Label file", "It")
        raise ConceptLensError(f"Cannot read the predictions in {path}. {cause} {FORM}") from None

    concepts, here = set(folder.regions["concept"].unique()), table["image"].notna()
    if not here.any():
        raise ConceptLensError(
            f"No prediction in {path} is for an image of the study: the first is for "
            f"{shown(entries[0].get('image_id'))}. Use the label file's image ids, or the images' file names."
        )
    notes = (
        []
        if here.all()
        else [f"Left out: {counted((~here).sum(), 'prediction')} for images outside the study."]
    )
    table = table[here].reset_index(drop=True)
    return DetectionTable(str(path), table, concepts, notes)


def _table(folder: StudyFolder, entries: list[Any]) -> pd.DataFrame:
    if not all(isinstance(entry, dict) for entry in entries):
        raise Unusable("it is not a list of predictions")
    images = _image_names(folder)
    boxes = _numbers([entry.get("bbox") or _mask_box(entry) for entry in entries], "bbox", (4,))
    table = pd.DataFrame(boxes, columns=BOX).assign(
        score=_numbers([entry.get("score") for entry in entries], "score", ()),
        image=_mapped(entries, "image_id", lambda id: images.get(identifier(id)) or images.get(id)),
    )
    if all("category_name" in entry for entry in entries):
        return table.assign(concept=_mapped(entries, "category_name", concept_by_name(folder)))
    concepts = _mapped(entries, "category_id", concept_by_id(folder))
    return table.assign(concept=concepts, id=_mapped(entries, "category_id", identifier))


def _mask_box(entry: dict[str, Any]) -> list[int] | None:
    """Results of instance segmentation may hold a run-length mask in place of a box."""
    match entry.get("segmentation"):
        case {"size": [int(height), int(width)], "counts": str(counts)} if min(height, width) > 0:
            lengths = masks.run_lengths(counts)
            if lengths.min() >= 0 and lengths.sum() == height * width < 2**32:
                x0, y0, x1, y1 = masks.box({"size": [height, width], "counts": counts.encode()})
                return [x0, y0, x1 - x0, y1 - y0]
    return None


def _numbers(values: list[Any], field: str, shape: tuple[int, ...]) -> np.ndarray:
    def valid(part: list[Any]) -> np.ndarray | None:
        try:
            array = np.array(part, float)
        except (TypeError, ValueError, OverflowError):
            return None
        return array if array.shape[1:] == shape and np.isfinite(array).all() else None

    if (array := valid(values)) is None:
        place = next(place for place, value in enumerate(values) if valid([value]) is None)
        raise Unusable(f"entry {place + 1} has no usable `{field}`", f"found {shown(values[place])}")
    return array


def _mapped(entries: list[dict[str, Any]], field: str, convert: Callable[[Any], Any]) -> list[Any]:
    """Converts each distinct value once."""
    values = [entry.get(field) for entry in entries]
    for place, value in enumerate(values):
        if not isinstance(value, int | float | str):
            raise Unusable(f"entry {place + 1} has no usable `{field}`", f"found {shown(value)}")
    converted = {value: convert(value) for value in set(values)}
    return [converted[value] for value in values]


def _image_names(folder: StudyFolder) -> dict[int | str, str | None]:
    """Images by the label file's id, by name, or by a file name or stem that only one of them has."""
    images = folder.samples.drop_duplicates("image")
    by_id: dict[int | str, str] = {}
    by_name: dict[int | str, str | None] = {}
    for name, id in zip(images["image"].tolist(), images["image_id"].tolist(), strict=True):
        file = name.replace("\\", "/").rpartition("/")[2]
        stem, has_id = file.rpartition(".")[0] or file, not pd.isna(id)
        aliases: set[int | str] = {name, file, stem}
        # Beside ids of its own, a number is an id: 7 does not mean 0007.jpg.
        if stem.isdecimal() and len(stem) < 19 and (not has_id or id == stem):
            aliases.add(int(stem))
        for alias in aliases:
            by_name[alias] = None if alias in by_name else name
        if has_id:
            by_id[identifier(id)] = name
    return by_name | by_id
