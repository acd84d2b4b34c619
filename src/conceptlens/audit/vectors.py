"""Checks the classes of things that have only a vector: images in class folders, and regions of masks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from conceptlens.analysis.distances import unit
from conceptlens.analysis.space import Space
from conceptlens.audit import boxes as geometry
from conceptlens.audit.appearance import Appearance
from conceptlens.audit.classes import Choices, ClassModel, evidence_of_vectors
from conceptlens.audit.labels import FEWEST, LISTED, StudyLabels
from conceptlens.audit.result import Suspect
from conceptlens.audit.scenes import FOLDS
from conceptlens.failures.predicted import PredictedClasses
from conceptlens.stats.indexing import stratified
from conceptlens.stats.significance import ENOUGH

EXAMPLES = 10_000  # to learn from at most, unless there are many concepts
CHUNK = 512
MEMORISED = 0.97  # a classifier that agrees with more of the labels has learned their faults too

#: For some rows, further evidence for each concept: rows × K × F.
Extra = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class VectorJudge:
    """Each list has an entry for each fold, fitted without it."""

    appearances: Sequence[Appearance]
    models: Sequence[ClassModel]

    @classmethod
    def fit(
        cls,
        vectors: np.ndarray,
        concepts: np.ndarray,
        folds: np.ndarray,
        families: np.ndarray,
        extra: Extra | None = None,
    ) -> "VectorJudge":
        chosen = stratified(concepts, max(EXAMPLES, 20 * len(families)), 0)
        appearances = []
        for fold in range(FOLDS):
            rows = chosen[folds[chosen] != fold]
            appearances.append(Appearance.fit(unit(vectors[rows]), concepts[rows], len(families)))
        parts = list(_choices(appearances, vectors, concepts, folds, chosen, extra))
        models = [
            ClassModel.fit(Choices.joined([part for own, _, part in parts if own != fold]), families)
            for fold in range(FOLDS)
        ]
        return cls(appearances, models)

    def __call__(
        self, vectors: np.ndarray, concepts: np.ndarray, folds: np.ndarray, extra: Extra | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The log odds that each label is wrong, and the likeliest other concept."""
        log_odds, suggested = np.empty(len(vectors)), np.empty(len(vectors), int)
        for fold, rows, choices in _choices(
            self.appearances, vectors, concepts, folds, np.arange(len(vectors)), extra
        ):
            log_odds[rows], suggested[rows] = self.models[fold].judge(choices)
        return log_odds, suggested


def _choices(
    appearances: Sequence[Appearance],
    vectors: np.ndarray,
    concepts: np.ndarray,
    folds: np.ndarray,
    chosen: np.ndarray,
    extra: Extra | None,
) -> Iterator[tuple[int, np.ndarray, Choices]]:
    for fold, appearance in enumerate(appearances):
        own = chosen[folds[chosen] == fold]
        for start in range(0, len(own), CHUNK):
            rows = own[start : start + CHUNK]
            evidence = evidence_of_vectors(unit(vectors[rows]), appearance)
            if extra:
                evidence = np.concatenate([evidence, extra(rows)], -1)
            yield fold, rows, Choices.shortlisted(evidence, concepts[rows])


def check_samples(labels: StudyLabels, space: Space, predicted: PredictedClasses | None) -> Iterator[Suspect]:
    """By the LoCEs of one layer, and a classifier's predictions."""
    by_row = labels.regions[labels.judged].groupby("row").indices
    judged = np.flatnonzero(labels.judged)
    usable = np.isin(space.rows, list(by_row))
    own = [judged[by_row[row]] for row in space.rows[usable]]
    first = np.array([each[0] for each in own], int)
    concepts, images = labels.concepts[first], labels.image_of[first]
    folds, vectors = labels.folds[images], space.vectors[usable]
    if len(np.unique(concepts)) < 2 or len(np.unique(folds)) < 3:
        return
    extra = _of_predictions(labels, images, concepts, predicted) if predicted else None
    log_odds, suggested = VectorJudge.fit(vectors, concepts, folds, labels.families, extra)(
        vectors, concepts, folds, extra
    )
    for at in np.argsort(-log_odds, kind="stable")[: max(FEWEST, np.sum(expit(log_odds) >= LISTED))]:
        # An object that lies on another looks like it, as a passenger looks like the bus.
        others = np.setdiff1d(labels.in_image[images[at]], own[at])
        beneath = labels.boxes[others[labels.concepts[others] == suggested[at]]]
        lies_on = geometry.inside(labels.boxes[own[at]], beneath).max(initial=0) >= 0.5
        for label in own[at]:  # several, where a sample is all of a concept's objects in an image
            yield labels.suspect(
                "class",
                "repaint" if labels.folder.data.kind == "semantic" else "relabel",
                images[at],
                [label],
                expit(log_odds[at]),
                suggested=suggested[at],
                may_be_likely=labels.group_counts[concepts[at]] >= ENOUGH and not lies_on,
                evidence=("layers", "predictions") if extra else ("layers",),
            )


def _of_predictions(
    labels: StudyLabels, images: np.ndarray, concepts: np.ndarray, predicted: PredictedClasses
) -> Extra | None:
    """The classifier's log probabilities, where it has not been trained on the image."""
    table = predicted.table.reset_index(drop=True)
    lines = np.full(len(labels.images) + 1, -1)
    lines[labels.folder.image_numbers(table["image"])] = np.arange(len(table))
    lines = np.where(
        labels.images["split"].eq("train").fillna(False).to_numpy(bool)[images], -1, lines[images]
    )
    answers, names, seen = table["concept"].to_numpy(object), np.array(labels.names, object), lines >= 0
    if not seen.any() or np.mean(answers[lines[seen]] == names[concepts[seen]]) > MEMORISED:
        return None

    def extra(rows: np.ndarray) -> np.ndarray:
        if predicted.probabilities is None:
            probabilities = 0.1 * (answers[lines[rows], None] == names)
        else:
            chosen = predicted.probabilities.iloc[lines[rows]].reindex(columns=labels.names)
            probabilities = np.nan_to_num(chosen.to_numpy(float))
        return (np.log(probabilities + 1e-3) * seen[rows, None])[..., None]

    return extra
