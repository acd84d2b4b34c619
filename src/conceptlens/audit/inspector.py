"""Learns from a data set's images what right and wrong boxes look like, and then judges any of its images.

It learns from a bounded number of labels and reads one image's cells at a time, so its memory does not grow
with the data set.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from conceptlens.analysis.distances import unit
from conceptlens.audit import boxes as geometry
from conceptlens.audit import made_up
from conceptlens.audit.appearance import Appearance, Shapes
from conceptlens.audit.calibration import Calibration
from conceptlens.audit.centres import CentreDetector, fit_centre_detectors
from conceptlens.audit.classes import Choices, ClassModel, evidence_of_claims
from conceptlens.audit.placement import FAULT_RATE, PlacementModel, fault_scores, placement_inputs
from conceptlens.audit.proposals import PredictionScorer, Realness, peak_scores, prediction_inputs, proposals
from conceptlens.audit.scenes import FOLDS, Cells, Claims, Objects, Scene, log_shapes

LOWEST_SCORE = 0.05  # of a prediction that is proposed
FAULT_RATES = (0.01, 0.1)  # the lowest and the highest that one kind of fault is taken to have
PEAKS, MOST_PEAKS = 60, 800  # in an image: the first, and two more for each label, up to the second


@dataclass(frozen=True)
class Looks:
    """What one fold knows of the concepts before any weighing."""

    appearance: Appearance
    shapes: Shapes
    concept_vectors: np.ndarray  # each concept's mean deep cell
    detector: CentreDetector

    def describe(self, claims: Claims) -> tuple[Choices, np.ndarray]:
        """The inputs of the class model and of the placement model."""
        evidence = evidence_of_claims(claims, self.appearance, self.shapes)
        choices = Choices.shortlisted(evidence, claims.objects.concepts)
        return choices, placement_inputs(claims, evidence, self.concept_vectors)

    def peaks(self, scene: Scene, cells: Cells) -> Claims:
        found = self.detector.detect(cells, min(PEAKS + 2 * len(scene.labels), MOST_PEAKS))
        claims = proposals(scene, cells, found, crowded=False)
        return replace(claims, objects=replace(claims.objects, scores=peak_scores(claims)))


@dataclass(frozen=True)
class FoldModels:
    """Fitted without one fold, which they judge."""

    looks: Looks
    classes: ClassModel
    placement: PlacementModel

    def log_likelihoods(self, claims: Claims) -> np.ndarray:
        return self.placement.log_likelihoods(self.looks.describe(claims)[1])

    def predictions(self, scene: Scene, cells: Cells) -> tuple[Claims, np.ndarray]:
        """The predictions as proposals, with the inputs of a `PredictionScorer`."""
        predicted = scene.predicted or Objects()
        claims = proposals(scene, cells, predicted[predicted.scores >= LOWEST_SCORE], crowded=True)
        if not len(claims.objects):
            return claims, np.empty((0, 0))
        choices, inputs = self.looks.describe(claims)
        concept = self.classes.log_probabilities(choices)[:, 0]
        place = self.placement.log_likelihoods(inputs)[:, 1:].clip(-10, 10) / 3
        return claims, np.column_stack(
            [prediction_inputs(claims), concept.clip(-8) / 2, np.exp(concept), place]
        )


@dataclass(frozen=True)
class LabelVerdicts:
    """For each label of an image."""

    swapped: np.ndarray  # the probability of each fault
    misplaced: np.ndarray
    on_nothing: np.ndarray
    suggested: np.ndarray  # the likeliest other concept
    log_likelihoods: np.ndarray  # n × 4, from the placement model


@dataclass(frozen=True)
class Inspector:
    folds: Sequence[FoldModels]
    scorers: Sequence[PredictionScorer]  # for each fold
    misplaced: Calibration
    on_nothing: Calibration
    real_peaks: Realness
    real_predictions: Realness

    def labels(self, scene: Scene, cells: Cells) -> LabelVerdicts:
        models = self.folds[scene.fold]
        choices, inputs = models.looks.describe(Claims.of_labels(scene, cells))
        log_odds, suggested = models.classes.judge(choices)
        log_likelihoods = models.placement.log_likelihoods(inputs)
        scores = fault_scores(log_likelihoods)
        calibrated = np.column_stack([self.misplaced(scores[:, 0]), self.on_nothing(scores[:, 1])])
        # The calibration can be vague, but faults are neither unheard of nor the rule.
        lowest, highest = (scores + np.log(rate / FAULT_RATE) for rate in FAULT_RATES)
        misplaced, on_nothing = expit(calibrated.clip(np.minimum(lowest, 0), highest)).T
        # The class model takes for granted that the box holds an object.
        swapped = expit(log_odds) * (1 - misplaced) * (1 - on_nothing)
        return LabelVerdicts(swapped, misplaced, on_nothing, suggested, log_likelihoods)

    def unlabelled(self, scene: Scene, cells: Cells) -> tuple[Objects, np.ndarray]:
        """Objects without a label, each with the probability that it is real, and which are predictions."""
        models = self.folds[scene.fold]
        peaks = models.looks.peaks(scene, cells)
        predictions, inputs = models.predictions(scene, cells)
        parts = [replace(peaks.objects, scores=self.real_peaks.of_peaks(peaks.objects))[peaks.replaces < 0]]
        if len(inputs):
            scored = replace(predictions.objects, scores=self.scorers[scene.fold](inputs))
            parts.append(replace(scored, scores=self.real_predictions(scored))[predictions.replaces < 0])
        found = Objects.joined(*parts)
        kept = geometry.distinct(found.boxes, found.scores, 0.5)
        return found[kept], kept >= len(parts[0])


def train(
    scenes: Sequence[Scene], cells_of: Callable[[int], Cells], families: np.ndarray, seed: int
) -> Inspector:
    """Each scene has labels, and each fold has scenes. `families` gives each concept's supercategory."""
    labels = Objects.joined(*(scene.labels for scene in scenes))
    looks = _fit_looks(scenes, cells_of, labels, len(families))
    rng, examples, peaks = np.random.default_rng(seed), [], []
    for number, scene in enumerate(scenes):
        cells = cells_of(number)
        objects, faults, replaces = made_up.altered(scene.labels, labels, rng)
        choices, inputs = looks[scene.fold].describe(Claims(scene, cells, objects, replaces))
        examples.append((choices[faults == made_up.RIGHT], inputs, faults, np.full(len(faults), scene.fold)))
        claims = looks[scene.fold].peaks(scene, cells)
        peaks.append((claims.objects, claims.replaces >= 0))
    choices = Choices.joined([each[0] for each in examples])
    inputs, faults, folds = (np.concatenate([each[at] for each in examples]) for at in (1, 2, 3))

    models, scores, right = [], np.empty((len(faults), 2)), faults == made_up.RIGHT
    for fold in range(FOLDS):
        others = folds != fold
        placement = PlacementModel.fit(inputs[others], faults[others], seed)
        models.append(FoldModels(looks[fold], ClassModel.fit(choices[others[right]], families), placement))
        scores[~others] = fault_scores(placement.log_likelihoods(inputs[~others]))
    misplaced, on_nothing = (
        Calibration.fit(scores[right, column], scores[faults == kind, column])
        for column, kind in enumerate((made_up.MISPLACED, made_up.ON_NOTHING))
    )
    found, matched = zip(*peaks, strict=True)
    counts = np.bincount(labels.concepts, minlength=len(families))
    real_peaks = Realness.fit(Objects.joined(*found), np.concatenate(matched), counts)
    scorers, real_predictions = _fit_scorers(scenes, cells_of, models)
    return Inspector(models, scorers, misplaced, on_nothing, real_peaks, real_predictions)


def _fit_looks(
    scenes: Sequence[Scene], cells_of: Callable[[int], Cells], labels: Objects, count: int
) -> list[Looks]:
    vectors = np.concatenate(
        [Claims.of_labels(scene, cells_of(at)).vectors for at, scene in enumerate(scenes)]
    )
    shapes = np.concatenate([log_shapes(scene.labels.boxes, scene.size) for scene in scenes])
    folds = np.concatenate([np.full(len(scene.labels), scene.fold) for scene in scenes])
    sides, (height, width, fine) = geometry.sides(labels.boxes), cells_of(0).fine.shape
    usual_sides = np.tile(np.median(sides, 0), (count, 1))
    for concept in np.unique(labels.concepts):
        usual_sides[concept] = np.median(sides[labels.concepts == concept], 0)
    # The detector's outer cells then lie just inside a typical object.
    spacing = int(np.clip(round(np.median(sides.prod(1) * height * width) ** 0.5 / 3), 1, 4))
    detectors = fit_centre_detectors(
        ((scene, cells_of(at)) for at, scene in enumerate(scenes)), usual_sides, spacing
    )
    looks = []
    for fold, detector in enumerate(detectors):
        others = folds != fold
        appearance = Appearance.fit(vectors[others], labels.concepts[others], count)
        concept_vectors = unit(appearance.members.T @ appearance.examples[:, fine:])
        usual_shapes = Shapes.fit(shapes[others], labels.concepts[others], count)
        looks.append(Looks(appearance, usual_shapes, concept_vectors, detector))
    return looks


def _fit_scorers(
    scenes: Sequence[Scene], cells_of: Callable[[int], Cells], models: Sequence[FoldModels]
) -> tuple[list[PredictionScorer], Realness]:
    objects, examples, labelled = [Objects()], [], [np.empty(0, int)]
    for number, scene in enumerate(scenes):
        if scene.predicted is not None:
            labelled.append(scene.labels.concepts)
            claims, inputs = models[scene.fold].predictions(scene, cells_of(number))
            if len(inputs):
                objects.append(claims.objects)
                examples.append((inputs, claims.replaces >= 0, np.full(len(inputs), scene.fold)))
    examples = examples or [(np.empty((0, 1)), np.empty(0, bool), np.empty(0, int))]
    inputs, matched, folds = map(np.concatenate, zip(*examples, strict=True))
    scorers = [PredictionScorer.fit(inputs[folds != fold], matched[folds != fold]) for fold in range(FOLDS)]
    if not all(scorer.models for scorer in scorers):  # all folds must score on one scale
        scorers = [PredictionScorer(())] * FOLDS
    scores = np.empty(len(inputs))
    for fold, scorer in enumerate(scorers):
        scores[folds == fold] = scorer(inputs[folds == fold])
    found = replace(Objects.joined(*objects), scores=scores)
    counts = np.bincount(np.concatenate(labelled), minlength=len(models[0].classes.families))
    return scorers, Realness.fit(found, matched, counts)
