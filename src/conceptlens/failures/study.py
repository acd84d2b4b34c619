"""Judges a study's predictions. Unless the model has to run, this needs no torch."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from conceptlens.errors import ConceptLensError
from conceptlens.failures import choice as choices
from conceptlens.failures import truth as truths
from conceptlens.failures.evaluation import Evaluation
from conceptlens.failures.own.outputs import NAME, Outputs
from conceptlens.failures.own.suitability import obstacle
from conceptlens.failures.pairing import NAME_THEM
from conceptlens.failures.predicted import Predicted, PredictedBoxes
from conceptlens.failures.readers import files_of, read_predictions
from conceptlens.failures.scores import evaluate
from conceptlens.failures.truth import Truth
from conceptlens.options.model import ReopenOptions
from conceptlens.options.predictions import ErrorOptions
from conceptlens.store import predictions as stored
from conceptlens.store.folder import StudyFolder
from conceptlens.store.image_arrays import ImageArrays
from conceptlens.store.predictions import NONE, Choice

ADD_THEM = "--predictions takes a file or folder of them, or `model` for the model's own."


class NoPredictions(ConceptLensError):
    """A study has none that can be judged, and nobody asked for any. A report goes on without them."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"The model's predictions are not judged. {reason}")


@dataclass(frozen=True, eq=False)
class Judged:
    """A study's labels, its predictions, and their evaluation, whose `objects` have their samples' `row`."""

    truth: Truth
    predicted: Predicted
    evaluation: Evaluation


# The last result for each open study, with what it was made from. Findings, slices and label checks share it.
_last: WeakKeyDictionary[StudyFolder, tuple[object, Judged]] = WeakKeyDictionary()


def judge(
    folder: StudyFolder, options: ErrorOptions | None = None, model: Any = None, group_by: str | None = None
) -> Judged:
    """By the predictions that `options` name, or else those that the study remembers, or else the model's.

    `model` stands in for one that the study cannot load. Raises `NoPredictions` if there are none.
    """
    options = options or {}
    choice = choices.choose(folder.path, options)
    results = choices.given_results(options)
    key = (
        choice,
        results,
        choice.path and stored.signature(files_of(choice.path)),
        stored.read_header(folder.path),
        group_by,
    )
    if folder not in _last or _last[folder][0] != key:
        truth = truths.of_study(folder, group_by)
        try:
            if choice.path:
                predicted = _from_files(folder, truth, choice, results)
            else:
                predicted = _from_model(
                    folder, truth, choice, {"model": model, "device": options.get("device")}
                )
            evaluation = evaluate(truth, predicted, choice.min_score)
        except ConceptLensError as error:
            if choice.path or choice.asks_for_model:
                raise
            choices.check_min_score(options, detections=False)
            raise NoPredictions(str(error)) from None
        choices.check_min_score(options, isinstance(predicted, PredictedBoxes))
        objects = evaluation.objects.assign(row=folder.rows(evaluation.objects["key"]))
        _last[folder] = key, Judged(truth, predicted, replace(evaluation, objects=objects))
    return _last[folder][1]


def evaluation_of(
    folder: StudyFolder, options: ErrorOptions | None = None, model: Any = None
) -> Evaluation | None:
    with suppress(NoPredictions):
        return judge(folder, options, model).evaluation
    return None


def predictions_of(
    folder: StudyFolder, options: ErrorOptions | None = None, model: Any = None
) -> Predicted | None:
    with suppress(NoPredictions):
        return judge(folder, options, model).predicted
    return None


def _from_files(folder: StudyFolder, truth: Truth, choice: Choice, results: str | None) -> Predicted:
    """The files as they are now. Only if they are gone does the study's copy stand in."""
    path, classes = Path(choice.source), choices.class_list(choice)
    if results is not None or path.exists():
        return choices.read_chosen(truth, choice, results)
    if (copy := stored.kept_copy(folder.path, path)) is None:
        raise ConceptLensError(f"The study's predictions, {path}, are gone. Give --predictions again.")
    note = f"{path} is gone, so the study's copy of it is used."
    predicted = read_predictions(truth, copy, classes)
    return replace(predicted, source=str(path), notes=(note, *predicted.notes))


def _from_model(folder: StudyFolder, truth: Truth, choice: Choice, reopening: ReopenOptions) -> Predicted:
    if choice.source == NONE:
        raise ConceptLensError(f"That was asked for with `none`. {ADD_THEM}")
    classes, header = choices.class_list(choice), stored.read_header(folder.path)
    asked = choice.asks_for_model
    cannot = header and obstacle(truth, header, classes, asked)
    # A module that is passed in may have been given class names since the fit.
    if cannot and not (asked and reopening.get("model") is not None):
        raise ConceptLensError(cannot)
    if not asked and (header is None or header.changes is None):
        raise ConceptLensError(f"The study has none. {ADD_THEM}")
    kept = ImageArrays(folder.path, NAME)
    if header is None or cannot or not all(file in kept for file in truth.images["file"]):
        from conceptlens.failures.own.later_pass import complete_outputs

        outputs = complete_outputs(folder, truth, header, classes, reopening)
    else:
        outputs = Outputs(truth, header, kept.get)
    if (paired := outputs.pairing(classes, asked)) is None:
        raise ConceptLensError(
            f"The outputs have no names, and fit the labels in no usual order. {NAME_THEM}"
        )
    return outputs.predicted(paired)
