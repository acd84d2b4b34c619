"""Which predictions a study is judged by: those that the options name, or else those that it remembers."""

import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from conceptlens.data import class_lists
from conceptlens.data.class_lists import ClassList
from conceptlens.errors import ConceptLensError
from conceptlens.failures.predicted import Predicted
from conceptlens.failures.readers import FORMATS, files_of, read_predictions, read_results
from conceptlens.failures.truth import Truth
from conceptlens.options.predictions import PredictionOptions
from conceptlens.store import predictions as stored
from conceptlens.store.predictions import MODEL, NONE, Choice


def check_predictions(options: PredictionOptions) -> None:
    """Refuses the mistakes that show without reading the predictions."""
    given, min_score = options.get("predictions"), options.get("min_score")
    if min_score is not None and not np.isfinite(min_score):
        raise ConceptLensError(f"--min-score must be a finite number, not {min_score}.")
    if isinstance(given, str | os.PathLike) and given not in (MODEL, NONE) and not os.path.exists(given):  # noqa: PTH110
        raise ConceptLensError(f"There is no file or folder {given}. {FORMATS}")
    given_results(options)
    _given_classes(options)


def check_min_score(options: PredictionOptions, detections: bool) -> None:
    if options.get("min_score") is not None and not detections:
        raise ConceptLensError(
            "--min-score is for detections, and there are none. Leave it out, or add --predictions."
        )


def choose(study: Path, options: PredictionOptions) -> Choice:
    """Class names and the threshold belong to one source of predictions, and are forgotten with it."""
    check_predictions(options)
    choice, given = stored.read_choice(study), options.get("predictions")
    if given is not None:
        new = Choice(_source(study, given))
        choice = replace(choice, source=new.source) if new.path == choice.path else new
    if classes := _given_classes(options):
        colours = [[*colour, id] for colour, id in classes.colours.items()]
        names = [[id, name] for id, name in classes.names.items()]
        choice = replace(choice, classes=names, colours=colours, by_place=classes.by_place)
    if (min_score := options.get("min_score")) is not None:
        choice = replace(choice, min_score=float(min_score))
    return choice


def class_list(choice: Choice) -> ClassList | None:
    colours = {tuple(colour): id for *colour, id in choice.colours}
    return ClassList(dict(map(tuple, choice.classes)), colours, choice.by_place) if choice.classes else None


def given_results(options: PredictionOptions) -> str | None:
    """A list of COCO results from Python, as JSON. Its arrays and tensors become lists and numbers."""
    given = options.get("predictions")
    if given is None or isinstance(given, str | os.PathLike):
        return None
    try:
        return json.dumps(given, default=lambda value: value.tolist())
    except (AttributeError, TypeError, ValueError):
        raise ConceptLensError(f"--predictions takes a path or a list of COCO results. {FORMATS}") from None


def read_chosen(truth: Truth, choice: Choice, results: str | None) -> Predicted:
    """The chosen file or folder, or the `given_results` in its place."""
    if results is None:
        return read_predictions(truth, Path(choice.source), class_list(choice))
    return read_results(truth, json.loads(results), class_list(choice))


def remember(study: Path, options: PredictionOptions) -> None:
    """Makes the options' choice the study's, and keeps a copy of its files. A read-only study forgets it."""
    choice = choose(study, options)
    if not os.access(study, os.W_OK):
        return
    if (results := given_results(options)) is not None:
        stored.write_results(study, results)
    elif (
        choice.path
        and choice.path.exists()
        and not choice.path.is_relative_to(study.absolute() / stored.FOLDER)
    ):
        stored.keep_copy(study, choice.path, files_of(choice.path))
    if choice != stored.read_choice(study):
        stored.write_choice(study, choice)


def _source(study: Path, given: object) -> str:
    if isinstance(given, str) and given in (MODEL, NONE):
        return given
    return str(
        (Path(given) if isinstance(given, str | os.PathLike) else stored.results_path(study)).absolute()
    )


def _given_classes(options: PredictionOptions) -> ClassList | None:
    given = options.get("classes")
    if given is None:
        return None
    return (
        class_lists.read(Path(given))
        if isinstance(given, str | os.PathLike)
        else class_lists.from_value(given)
    )
