"""Whether a box sits on its object, beside it, or on nothing.

A small network learns this from the data set's own labels and from faults made of them. Its inputs do not say
which concept a box has, so all concepts teach it together.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp
from sklearn.neural_network import MLPClassifier

from conceptlens.audit import boxes as geometry
from conceptlens.audit.made_up import MISPLACED, ON_NOTHING, RIGHT
from conceptlens.audit.scenes import Claims
from conceptlens.audit.surroundings import BINS, surroundings

STEPS, BATCH = 700, 256
FAULT_RATE = 0.02  # of each other kind, when one kind is weighed against all the rest
_MAP_INPUTS = 3 * BINS * BINS


def placement_inputs(claims: Claims, evidence: np.ndarray, concept_vectors: np.ndarray) -> np.ndarray:
    """A row for each claim: its maps, then single numbers. `evidence` is from `evidence_of_claims`."""
    boxes, labels = claims.objects.boxes, claims.scene.labels.boxes
    own = evidence[np.arange(len(boxes)), claims.objects.concepts]
    overlaps, within = geometry.iou(boxes, labels), geometry.inside(boxes, labels)
    numbers = [
        own,
        (evidence - own[:, None]).max(1),
        np.log(geometry.sides(boxes) * claims.cells.fine.shape[1::-1]).clip(-2),
        np.hstack([boxes[:, :2] < 0.003, boxes[:, 2:] > 0.997]).sum(1),
        *(
            (each * which).max(1, initial=0)
            for each in (overlaps, within)
            for which in (claims.others, claims.alike)
        ),
        *_of_predictions(claims),
    ]
    maps = surroundings(claims, concept_vectors).reshape(len(boxes), _MAP_INPUTS)
    return np.column_stack([maps, *numbers]).astype(np.float32)


def _of_predictions(claims: Claims) -> list[np.ndarray]:
    """The best prediction at each distance from the box, of its concept and of any."""
    boxes, predicted, overlaps = claims.objects.boxes, claims.predicted, claims.prediction_overlaps
    same = claims.objects.concepts[:, None] == predicted.concepts
    free = predicted.scores * claims.unexplained
    unlike_in_shape = np.abs(np.log(geometry.sides(boxes)[:, None] / geometry.sides(predicted.boxes))).sum(-1)
    bands = [np.maximum(1 - np.abs(overlaps - middle) / 0.2, 0) for middle in (0.2, 0.4, 0.6, 0.8, 1)]
    pairs = [band * weight for band in bands for weight in (free * same, free**8 * same, free)]
    pairs += [overlaps * same, overlaps * same * claims.unexplained, overlaps]
    pairs += [np.exp(-2 * unlike_in_shape) * free * same * (overlaps > 0.1) * (overlaps < 0.6)]
    pairs += [geometry.inside(boxes, predicted.boxes) * predicted.scores * same]
    seen = np.full(len(boxes), claims.scene.predicted is not None)
    return [seen, *(each.max(1, initial=0) for each in pairs)]


@dataclass(frozen=True)
class PlacementModel:
    network: MLPClassifier
    mean: np.ndarray
    scale: np.ndarray
    log_shares: np.ndarray  # of each kind of claim among the examples

    @classmethod
    def fit(cls, inputs: np.ndarray, faults: np.ndarray, seed: int) -> "PlacementModel":
        mean, scale = inputs.mean(0), inputs.std(0) + np.float32(0.1)
        scale[:_MAP_INPUTS] = 1
        network = MLPClassifier(
            (64,), alpha=0.05, batch_size=min(BATCH, len(inputs)), learning_rate_init=3e-3, random_state=seed
        )
        both = [(each - mean) / scale for each in (inputs, _mirrored(inputs))]
        for epoch in range(np.clip(STEPS * BATCH // len(inputs), 6, 60)):
            network.partial_fit(both[epoch % 2], faults, classes=np.arange(4))
        return cls(network, mean, scale, np.log(np.bincount(faults, minlength=4) + 1))

    def log_likelihoods(self, inputs: np.ndarray) -> np.ndarray:
        """n × 4: of each kind of claim, against a right one."""
        both = (np.vstack([inputs, _mirrored(inputs)]) - self.mean) / self.scale
        logs = np.log(self.network.predict_proba(both) + 1e-30).reshape(2, -1, 4).mean(0) - self.log_shares
        return logs - logs[:, RIGHT, None]


def fault_scores(log_likelihoods: np.ndarray) -> np.ndarray:
    """n × 2: the log odds that a claim is misplaced, and on nothing, if each fault has `FAULT_RATE`."""
    weighed = log_likelihoods + np.log(np.where(np.arange(4) == RIGHT, 1, FAULT_RATE))
    rivals = [logsumexp(np.delete(weighed, kind, 1), 1) for kind in (MISPLACED, ON_NOTHING)]
    return weighed[:, [MISPLACED, ON_NOTHING]] - np.column_stack(rivals)


def _mirrored(inputs: np.ndarray) -> np.ndarray:
    maps = inputs[:, :_MAP_INPUTS].reshape(len(inputs), 3 * BINS, BINS)[..., ::-1]
    return np.hstack([maps.reshape(len(inputs), _MAP_INPUTS), inputs[:, _MAP_INPUTS:]])
