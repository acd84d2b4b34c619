"""A classifier's predictions as a CSV file: for each image its class, or a number for every class."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from conceptlens.data.class_lists import ClassList
from conceptlens.data.dataset import Unusable
from conceptlens.data.tables import Table, first_column, read_table
from conceptlens.data.text import identifier, number, shown
from conceptlens.failures import pairing, votes
from conceptlens.failures.predicted import PredictedClasses
from conceptlens.failures.readers import image_names
from conceptlens.failures.readers.class_names import pair_classes
from conceptlens.failures.truth import Truth

FORM = (
    "Give a CSV file with the header file,prediction,score, where the score is optional, or with a column "
    "`file` and a column of probabilities for each class."
)
SUFFIXES = {".csv", ".tsv"}
FILE = ("filename", "file", "filepath", "path", "image", "imagepath", "imagename", "img", "imageid", "id")
PREDICTION = re.compile(
    r"(top1|y)?(pred|predicted|predictions?)(label|class|classname|name|id|idx|index)?|top1"
)
LABEL = ("label", "class", "classname", "category", "index")  # may also be the true class
SCORE = ("score", "confidence", "conf", "probability", "prob")
PREFIX = re.compile(r"^(p|prob|proba|probability|score|logit|class)[ _:]+", re.IGNORECASE)


def read(truth: Truth, path: Path, classes: ClassList | None) -> PredictedClasses:
    table = read_table(path, lambda headings: len(headings) > 1 and first_column(headings, FILE) is not None)
    if not table or not table.rows:
        raise Unusable("it has no rows below a header with the column `file`")
    file = first_column(table.headings, FILE) or 0
    images = image_names.match_names(truth, {row[file] for _, row in table.rows}, path)
    image_names.check_some_image(truth, images, table.rows[0][1][file], path)
    rows = [(line, row) for line, row in table.rows if row[file] in images]
    outside = len(table.rows) - len(rows)
    answers, probabilities = _answers(truth, replace(table, rows=rows), file)
    answers = answers.assign(image=[images[row[file]] for _, row in rows]).drop_duplicates(
        ["image", "output"]
    )
    if (again := answers["image"].duplicated()).any():
        raise Unusable(
            f"there are several predictions for {answers.loc[again, 'image'].iat[0]}", "keep the best"
        )

    outputs = (answers["output"].unique() if probabilities is None else probabilities.columns).tolist()
    paired = pair_classes(truth, outputs, votes.of_classes(truth, answers), path, classes)
    if probabilities is not None:
        probabilities = probabilities.loc[answers.index].rename(columns=paired.name).reset_index(drop=True)
        probabilities = probabilities.T.groupby(level=0).sum().T.filter(sorted(truth.concepts))
    answers["concept"] = [paired.name(each) for each in answers["output"]]
    return PredictedClasses(
        table=answers[["image", "concept", "score"]].reset_index(drop=True),
        probabilities=probabilities,
        images=frozenset(images.values()),
        concepts=paired.concepts,
        source=str(path),
        notes=(
            *image_names.outside_note(outside),
            *image_names.unjudged_note(truth, images.values()),
            *paired.notes,
        ),
    )


def _answers(truth: Truth, table: Table, file: int) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Each row's `output` and `score`, and its probabilities if it has them."""
    predicted = next((place for place, each in enumerate(table.headings) if PREDICTION.fullmatch(each)), None)
    score, columns = first_column(table.headings, SCORE), _class_columns(truth, table, file)
    if predicted is None and len(columns) > 1:
        values = np.array([[_number(line, row[place]) for place in columns] for line, row in table.rows])
        if values.min() < 0 or values.max() > 1:
            percent = values.min() >= 0 and np.allclose(values.sum(1), 100, atol=2)
            values = values if percent else np.exp(values - values.max(1, keepdims=True))  # else logits
            values /= values.sum(1, keepdims=True)
        outputs = pd.Index(list(columns.values()), dtype=object)
        answers = pd.DataFrame(
            {"output": pd.Series(outputs[values.argmax(1)], dtype=object), "score": values.max(1)}
        )
        return answers, pd.DataFrame(values, columns=outputs)
    if predicted is None:
        # Beside another column, one named `label` may hold the truth, and the model would look perfect.
        others = [place for place, each in enumerate(table.headings) if each and place not in (file, score)]
        if len(others) != 1 or table.headings[others[0]] not in LABEL:
            raise Unusable("no column is named `prediction`", f"found {shown(table.header)}")
        predicted = others[0]
    classes_given = pd.Series([_class(line, row[predicted]) for line, row in table.rows], dtype=object)
    scores = [
        np.nan if score is None or not row[score] else _number(line, row[score]) for line, row in table.rows
    ]
    return pd.DataFrame({"output": classes_given, "score": scores}), None


def _class_columns(truth: Truth, table: Table, file: int) -> dict[int, int | str]:
    """The columns of probabilities, if two or more are named by a concept or a number, with their classes."""
    names = {
        place: name if name in truth.concepts else PREFIX.sub("", name)
        for place, name in enumerate(table.header)
        if place != file and table.headings[place]
    }
    paired = pairing.by_name(truth.concepts, {place: name for place, name in names.items() if name.strip()})
    known = {
        place for place, name in names.items() if paired.name(place) in truth.concepts or name.isdecimal()
    }
    if len(known) < 2:
        return {}
    # The model's other classes count too, or its answer would be changed to the best of the labelled ones.
    first_row = table.rows[0][1]
    numeric = {
        place for place in names if re.fullmatch(r"-?\d*[.,]\d+(e-?\d+)?", first_row[place], re.IGNORECASE)
    }
    others = {place for place in numeric if table.headings[place] not in (*SCORE, *LABEL, "loss", "entropy")}
    return {place: identifier(names[place]) for place in sorted(known | others)}


def _class(line: int, cell: str) -> int | str:
    if not cell:
        raise Unusable(f"line {line} has no prediction")
    return identifier(re.sub(r"^(\d+)[.,]0+$", r"\1", cell))


def _number(line: int, cell: str) -> float:
    """A score has no thousands, so a comma in it is a decimal one."""
    try:
        return number(cell.removesuffix("%").replace(",", ".")) / (100 if cell.endswith("%") else 1)
    except Unusable:
        raise Unusable(f"line {line} has no usable score", f"found {shown(cell)}") from None
