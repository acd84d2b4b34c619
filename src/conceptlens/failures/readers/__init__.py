"""Reads predictions from files: one format a module."""

from itertools import islice
from pathlib import Path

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


def read_predictions(truth: Truth, path: Path, classes: ClassList | None = None) -> Predicted:
    """`classes` names the numbers that the files give their classes."""
    if is_file(path):
        reader = class_csv if path.suffix.lower() in class_csv.SUFFIXES else coco_results
    elif not is_folder(path):
        raise ConceptLensError(f"There is no file or folder {path}. {FORMATS}")
    elif any(not class_lists.is_list(file) for file in islice(walk(path, yolo_text.SUFFIXES), 9)):
        reader = mask_folder if truth.kind == "semantic" and mask_folder.recognises(path) else yolo_text
    elif mask_folder.recognises(path):
        reader = mask_folder
    else:
        raise ConceptLensError(f"{path} holds no YOLO text files and no PNG masks. {FORMATS}")
    if (reader is class_csv) != (truth.kind == "classes"):
        raise ConceptLensError(
            f"The labels give each image one class, and {path} does not. {class_csv.FORM}"
            if truth.kind == "classes"
            else f"The labels are boxes or masks, and {path} is a table of classes. {FORMATS}"
        )
    try:
        return reader.read(truth, path, classes)
    except Unusable as error:
        cause = str(error).replace("Label file", "The file")
        raise ConceptLensError(f"Cannot read the predictions in {path}. {cause} {reader.FORM}") from None
