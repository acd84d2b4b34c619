"""COCO results: a list of detections, or a whole COCO file that holds them as its annotations."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from conceptlens.data import masks
from conceptlens.data.class_lists import ClassList
from conceptlens.data.dataset import Unusable
from conceptlens.data.text import MAX_COLLECTION_BYTES, clean_name, identifier, read_json, shown
from conceptlens.failures.evaluation import BOX
from conceptlens.failures.predicted import PredictedBoxes
from conceptlens.failures.readers import image_names
from conceptlens.failures.readers.boxes import checked_boxes, fit_to_labels
from conceptlens.failures.truth import Truth, with_corners, with_sizes

FORM = (
    'A COCO results file is a list of {"image_id", "category_id", "bbox": [left, top, width, height], '
    '"score"}, with boxes in the pixels of the original image.'
)
MAX_COORDINATE = 1e9

Entries = list[dict[str, Any]]
Reading = tuple[dict[Any, str], list[str]]  # the images that a file's ids or names stand for, and a note


def read(truth: Truth, path: Path, classes: ClassList | None) -> PredictedBoxes:
    return from_json(truth, read_json(path, MAX_COLLECTION_BYTES), path, classes)


def from_json(truth: Truth, content: Any, path: Path, classes: ClassList | None) -> PredictedBoxes:
    whole = content if isinstance(content, dict) else {"annotations": content}
    entries = _entries(whole.get("annotations"), "predictions")
    boxes = _numbers([entry.get("bbox") or _mask_box(entry) for entry in entries], "bbox", (4,))
    table = pd.DataFrame(with_corners(boxes.clip(-MAX_COORDINATE, MAX_COORDINATE)), columns=BOX)
    table["score"] = _numbers([entry.get("score", entry.get("confidence")) for entry in entries], "score", ())
    if all("category_name" in entry for entry in entries):
        table["output"] = _field(entries, "category_name", clean_name)
    else:
        table["output"] = pd.Series(_field(entries, "category_id", identifier), dtype=object)
        classes = classes or _categories(whole)

    listed = _listed_files(whole)
    if by_file_name := all("file_name" in entry for entry in entries):
        given = _field(entries, "file_name", clean_name)
    else:
        given = _field(entries, "image_id", identifier)
    notes: list[str] = []
    if by_file_name or listed:
        given = given if by_file_name else [listed.get(id, f"image {id}") for id in given]
        images = image_names.match_names(truth, {*given, *listed.values()}, path)
    else:
        images, notes = _images_by_id(truth, table, given, path)
    table["image"] = [images.get(each) for each in given]
    inside = table.dropna(subset="image").reset_index(drop=True)
    image_names.check_some_image(truth, inside, given[0], path)
    _check_not_corners(truth, inside)

    if listed:
        covered, coverage = frozenset(images.values()), image_names.unjudged_note(truth, images.values())
    else:
        covered, coverage = image_names.splits_of(truth, inside["image"].unique())
    notes = [*notes, *image_names.outside_note(len(table) - len(inside)), *coverage]
    return checked_boxes(truth, inside, covered, path, classes, notes)


def _entries(value: Any, what: str) -> Entries:
    if not isinstance(value, list) or not value or not all(isinstance(entry, dict) for entry in value):
        raise Unusable(f"it holds no list of {what}")
    return value


def _categories(whole: dict[str, Any]) -> ClassList | None:
    if not whole.get("categories"):
        return None
    categories = _entries(whole["categories"], "categories")
    ids, names = _field(categories, "id", identifier), _field(categories, "name", clean_name)
    return ClassList(dict(zip(ids, names, strict=True)))


def _listed_files(whole: dict[str, Any]) -> dict[int | str, str]:
    images = _entries(whole["images"], "images") if whole.get("images") else []
    if not all("file_name" in image for image in images):
        return {}
    return dict(zip(_field(images, "id", identifier), _field(images, "file_name", clean_name), strict=True))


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


def _field(entries: Entries, field: str, convert: Callable[[Any], Any]) -> list[Any]:
    """Converts each distinct value once."""
    values = [entry.get(field) for entry in entries]
    for place, value in enumerate(values):
        if not isinstance(value, int | float | str) or value != value:
            raise Unusable(f"entry {place + 1} has no usable `{field}`", f"found {shown(value)}")
    converted = {value: convert(value) for value in set(values)}
    return [converted[value] for value in values]


def _images_by_id(truth: Truth, table: pd.DataFrame, ids: list[int | str], path: Path) -> Reading:
    """The first reading of the ids, unless the boxes fit the labels clearly better under another."""
    first, *others = _readings(truth, set(ids), path)
    others = [reading for reading in others if reading[0] and reading[0] != first[0]]
    if not others:
        return first

    def fit(reading: Reading) -> float:
        return fit_to_labels(truth, table.assign(image=[reading[0].get(id) for id in ids]))

    best = max(others, key=fit)
    return best if fit(best) > 1.01 * fit(first) else first


def _readings(truth: Truth, ids: set[int | str], path: Path) -> Iterator[Reading]:
    """A number is the label file's id. Ultralytics, however, writes the number in the image's file name.

    Where each split counts its images anew, the file can be of any one split.
    """
    own = [None if pd.isna(id) else identifier(id) for id in truth.images["image_id"].tolist()]
    stems = [Path(name).stem for name in truth.images["image"].tolist()]
    in_names = [int(stem) if stem.isdecimal() and len(stem) < 19 else None for stem in stems]
    names = image_names.match_names(truth, {id for id in ids - set(own) if isinstance(id, str)}, path)
    as_names = ["The predictions' image ids are read as the numbers in the images' file names."]
    for numbers, notes in ((own, []), (in_names, as_names if any(id is not None for id in own) else [])):
        known = truth.images.assign(id=pd.Series(numbers, dtype=object)).dropna(subset="id")
        known = known[known["id"].isin(ids)]
        if known["id"].is_unique:
            yield names | dict(zip(known["id"], known["image"], strict=True)), notes
        elif not known.duplicated(["id", "split"]).any():
            for _, part in known.groupby("split", dropna=False):
                yield names | dict(zip(part["id"], part["image"], strict=True)), notes
        elif numbers is own:
            repeated = known.loc[known.duplicated(["id", "split"]), "id"].iat[0]
            raise Unusable(f"several images have the id {shown(repeated)}", "give each entry a `file_name`")


def _check_not_corners(truth: Truth, table: pd.DataFrame) -> None:
    as_written = with_sizes(table[BOX].to_numpy())
    if (as_written[:, 2:] >= as_written[:, :2] - 1e-6).all():
        as_corners = table.assign(x1=as_written[:, 2], y1=as_written[:, 3])
        if fit_to_labels(truth, as_corners) > 1.1 * fit_to_labels(truth, table):
            raise Unusable("its boxes are corners, [x0, y0, x1, y1]")
