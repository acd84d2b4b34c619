"""Reads predictions from files. Each format is a module with `read`, and with its `FORM` for messages."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any

from conceptlens.data import class_lists
from conceptlens.data.class_lists import ClassList
from conceptlens.data.dataset import Unusable
from conceptlens.data.folders import is_file, is_folder, walk
from conceptlens.errors import ConceptLensError
from conceptlens.failures.predicted import Predicted
from conceptlens.failures.readers import class_csv, coco_results, mask_folder, yolo_text
from conceptlens.failures.truth import Truth

FORMATS = (
    "Give a COCO results file, a folder of YOLO text files, a folder of predicted masks, a CSV file of "
    "predicted classes, `model` or `none`."
)
CLASS_LIST_SUFFIXES = {".names", ".labels", ".csv", ".json", ".yaml", ".yml"}


def read_predictions(truth: Truth, path: Path, classes: ClassList | None = None) -> Predicted:
    """`classes` names the numbers that the files give their classes."""
    reader = _reader(truth, path)
    with _reading(truth, path, reader):
        return reader.read(truth, path, classes)


def read_results(truth: Truth, content: Any, classes: ClassList | None = None) -> Predicted:
    """From what a COCO results file holds."""
    name = Path("the list")
    with _reading(truth, name, coco_results):
        return coco_results.from_json(truth, content, name, classes)


def files_of(path: Path) -> list[Path]:
    """Every file that reading `path` may open."""
    if is_file(path):
        return [path]
    formats = yolo_text.SUFFIXES | mask_folder.SUFFIXES
    found = walk(path, formats | CLASS_LIST_SUFFIXES)
    return [
        file
        for file in found
        if is_file(file) and (file.suffix.lower() in formats or class_lists.is_list(file))
    ]


def _reader(truth: Truth, path: Path) -> ModuleType:
    if is_file(path):
        return class_csv if path.suffix.lower() in class_csv.SUFFIXES else coco_results
    if not is_folder(path):
        raise ConceptLensError(f"There is no file or folder {path}. {FORMATS}")
    texts = [file for file in islice(walk(path, yolo_text.SUFFIXES), 9) if not class_lists.is_list(file)]
    # Ultralytics saves drawn images beside its text files, and a folder of masks may hold a note.
    masks_likelier = len(texts) < 3 and not truth.regions["from_box"].all()
    if mask_folder.recognises(path) and (masks_likelier or not texts):
        return mask_folder
    if texts:
        return yolo_text
    raise ConceptLensError(f"{path} holds no YOLO text files and no PNG masks. {FORMATS}")


@contextmanager
def _reading(truth: Truth, path: Path, reader: ModuleType) -> Iterator[None]:
    if truth.kind == "classes" and reader is not class_csv:
        raise ConceptLensError(f"The labels give each image one class, and {path} does not. {class_csv.FORM}")
    if truth.kind != "classes" and reader is class_csv:
        raise ConceptLensError(f"The labels are boxes or masks, and {path} is a table of classes. {FORMATS}")
    try:
        yield
    except Unusable as error:
        cause = str(error).replace("Label file", "The file")
        raise ConceptLensError(f"Cannot read the predictions in {path}. {cause} {reader.FORM}") from None
