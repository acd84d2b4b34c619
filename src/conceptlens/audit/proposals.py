"""Objects that a detector sees, and how probably those without a label are real.

Proposals that match a label show what a real object's proposal looks like. Each is described as if its label
were absent, so it stands for an object whose label has been forgotten.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from conceptlens.audit import boxes as geometry
from conceptlens.audit.calibration import Calibration
from conceptlens.audit.scenes import Cells, Claims, Objects, Scene, log_shapes

MATCH = 0.5  # IoU from which a proposal and a label are one object
LABELLED = 0.3  # IoU from which a label speaks for a proposal's object, however badly
ENOUGH_MATCHES = 30


def proposals(scene: Scene, cells: Cells, found: Objects, crowded: bool) -> Claims:
    """What a detector has found, as claims. One that matches a label replaces it.

    A detector that can tell `crowded` objects apart may propose one that overlaps a labelled one.
    """
    labels = scene.labels
    found = found[geometry.distinct(found.boxes, found.scores, MATCH)]
    ignored = geometry.inside(found.boxes, scene.ignored.boxes) > 0.5
    ignored &= (scene.ignored.concepts == found.concepts[:, None]) | (scene.ignored.concepts < 0)
    found = found[~ignored.any(1) & (geometry.sides(found.boxes).min(1) > 0.003)]

    overlaps = geometry.iou(found.boxes, labels.boxes)
    fits = overlaps * (found.concepts[:, None] == labels.concepts)
    replaces = np.full(len(found), -1)
    for place in np.flatnonzero(fits.max(1, initial=0) >= MATCH):  # the best proposal comes first
        if fits[place].max() >= MATCH:
            replaces[place] = fits[place].argmax()
            fits[:, replaces[place]] = 0
    # A label that has a proposal of its own stands for no second object, unless the two are nearly one.
    limits = np.where(crowded & np.isin(np.arange(len(labels)), replaces), MATCH, LABELLED)
    unlabelled = ~((overlaps >= limits) & (replaces[:, None] != np.arange(len(labels)))).any(1)
    return Claims(scene, cells, found[unlabelled], replaces[unlabelled])


def peak_scores(claims: Claims) -> np.ndarray:
    """For the centre detector. Its false peaks lie mostly between and on labelled objects."""
    within = geometry.inside(claims.objects.boxes, claims.scene.labels.boxes)
    return claims.objects.scores * (1 - 0.7 * (within * claims.others).sum(1).clip(0, 1))


def prediction_inputs(claims: Claims) -> np.ndarray:
    """A row for each predicted proposal: its score and size, and how predictions and labels lie on it."""
    found, predicted, labels = claims.objects, claims.predicted, claims.scene.labels
    overlaps, same = claims.prediction_overlaps, found.concepts[:, None] == predicted.concepts
    rivals = predicted.scores * ~(same & (overlaps > 0.99))
    within, holding = geometry.inside(found.boxes, labels.boxes), geometry.inside(labels.boxes, found.boxes).T
    pairs = [
        rivals * same * overlaps,
        rivals * ~same * overlaps,
        rivals * same * geometry.inside(predicted.boxes, found.boxes).T,
        rivals * same * geometry.inside(found.boxes, predicted.boxes),
    ]
    for which in (claims.alike, claims.others):
        pairs += [within * which, holding * which, within * holding * which]
    sureness = -np.log(1.001 - found.scores.clip(0, 1)) / 4  # confident detectors differ only near 1
    return np.column_stack(
        [
            found.scores + sureness,
            *(each.max(1, initial=0) for each in pairs),
            np.log1p(claims.alike.sum(1)),
            log_shapes(found.boxes, claims.scene.size)[:, 0],
        ]
    )


@dataclass(frozen=True)
class PredictionScorer:
    """Tells predictions that match a label from the others. With few of either, it goes by their score."""

    models: tuple[HistGradientBoostingClassifier | LogisticRegression, ...]

    @classmethod
    def fit(cls, inputs: np.ndarray, matched: np.ndarray) -> "PredictionScorer":
        if min(matched.sum(), (~matched).sum()) < 3 * ENOUGH_MATCHES:
            return cls(())
        trees = HistGradientBoostingClassifier(max_depth=3, max_iter=80, early_stopping=False, random_state=0)
        line = LogisticRegression(C=0.1, solver="newton-cholesky")
        return cls((trees.fit(inputs, matched), line.fit(inputs, matched)))

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        if not self.models or not len(inputs):
            return inputs[:, 0]
        return np.mean([model.decision_function(inputs) for model in self.models], 0)


@dataclass(frozen=True)
class Realness:
    """From the score of a proposal without a label to the probability that it is a real object.

    If labels are forgotten at random, the calibration tells. But people also skip the harder objects
    on purpose, and those score lower than labelled ones. So a detector that finds nearly all labelled objects
    of a concept is believed about any other that scores as they do.
    """

    calibration: Calibration
    matched_scores: dict[int, np.ndarray]  # rising, for each concept with enough of them
    recalls: np.ndarray  # K: the share of each concept's labels that a proposal matches

    @classmethod
    def fit(cls, found: Objects, matched: np.ndarray, label_counts: np.ndarray) -> "Realness":
        counts = np.bincount(found.concepts[matched], minlength=len(label_counts))
        scores = {
            int(concept): np.sort(found.scores[matched & (found.concepts == concept)])
            for concept in np.flatnonzero(counts >= ENOUGH_MATCHES)
        }
        enough = matched & (matched.sum() >= ENOUGH_MATCHES)
        calibration = Calibration.fit(found.scores[~matched], found.scores[enough])
        return cls(calibration, scores, counts / (label_counts + 2))

    def __call__(self, found: Objects) -> np.ndarray:
        probabilities = expit(self.calibration(found.scores))
        for concept in self.matched_scores.keys() & set(found.concepts.tolist()):
            here, known = found.concepts == concept, self.matched_scores[concept]
            ranks = np.interp(found.scores[here], known, np.linspace(0, 1, len(known)))
            trust = np.interp(self.recalls[concept], (0.75, 0.85), (0, 1))
            believed = trust * np.interp(ranks, (0, 0.1, 0.2, 1), (0, 0.6, 0.8, 0.99))
            probabilities[here] = np.maximum(probabilities[here], believed)
        return probabilities

    def of_peaks(self, found: Objects) -> np.ndarray:
        """Where the centre detector misses many labels, its peaks are bad boxes on labelled objects."""
        return self(found) * np.interp(self.recalls[found.concepts], (0.2, 0.5, 0.75), (0, 0.1, 1))
