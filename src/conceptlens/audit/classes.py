"""Which concept an object has, and whether its label says another.

Every piece of evidence gives each concept a number, and p(k) = softmax(w · evidence(k)). A label is the true
concept, except that with a small probability it is swapped for any other, or for one of the same
supercategory. The weights w and those probabilities are fitted together by maximum likelihood, so the data
say how far to trust each piece of evidence, and how many labels are wrong.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from conceptlens.audit import boxes as geometry
from conceptlens.audit.appearance import Appearance, Shapes
from conceptlens.audit.scenes import Claims, log_shapes, strongest

SHORTLIST = 12  # concepts that an object is weighed against
PENALTY = 0.3
#: Where concepts lie far apart, unsure evidence explains wrong labels as well as swaps do. So a second fit
#: has this penalty on the entropy of p, and is preferred if it leaves hardly any object unsure.
DECISIVENESS, FEW_UNSURE = 0.4, 0.03


@dataclass(frozen=True)
class Choices:
    """The evidence for each object's label, which comes first, and for its best other concepts."""

    concepts: np.ndarray  # n × M
    evidence: np.ndarray  # n × M × F

    @classmethod
    def shortlisted(cls, evidence: np.ndarray, labels: np.ndarray) -> "Choices":
        """`evidence` is n × K × F, and each of its pieces speaks for a concept by being large."""
        merit, rows = evidence.sum(2), np.arange(len(labels))
        merit[rows, labels] = np.inf
        concepts = np.argsort(-merit, 1, kind="stable")[:, :SHORTLIST]
        return cls(concepts, evidence[rows[:, None], concepts].astype(np.float32))

    @classmethod
    def joined(cls, parts: list["Choices"]) -> "Choices":
        return cls(np.concatenate([p.concepts for p in parts]), np.concatenate([p.evidence for p in parts]))

    def __getitem__(self, rows: np.ndarray) -> "Choices":
        return Choices(self.concepts[rows], self.evidence[rows])


@dataclass(frozen=True)
class ClassModel:
    weights: np.ndarray  # F
    rates: np.ndarray  # of right labels, of swaps with any concept, and of swaps within a supercategory
    families: np.ndarray  # K: each concept's supercategory, as a number

    @classmethod
    def fit(cls, choices: Choices, families: np.ndarray) -> "ClassModel":
        count = choices.evidence.shape[2]
        flat, ways = choices.evidence.reshape(-1, count), _ways(choices, families)

        def loss(parameters: np.ndarray, decisiveness: float) -> tuple[float, np.ndarray]:
            weights, rates = parameters[:count], softmax([0, *parameters[count:]])
            logs = log_softmax((flat @ weights.astype(np.float32)).reshape(choices.concepts.shape), 1)
            truth = np.exp(logs)
            entropy = -(truth * logs).sum(1, keepdims=True)
            joint = truth * ways * rates[:, None, None]
            likelihood = joint.sum((0, 2)) + 1e-12
            joint /= likelihood[:, None]
            by_logit = truth - joint.sum(0) - decisiveness * truth * (logs + entropy)
            by_weight = by_logit.ravel().astype(np.float32) @ flat + PENALTY * weights
            by_rate = (len(truth) * rates - joint.sum((1, 2)))[1:]
            penalties = PENALTY * weights @ weights / 2 + decisiveness * entropy.sum(dtype=float)
            return penalties - np.log(likelihood).sum(), np.append(by_weight, by_rate)

        start = np.append(np.full(count, 0.3), [-4, -4])
        # Some labels are always wrong, also where the other folds show none.
        bounds = [*[(None, None)] * count, (-6, -1), (-9, -1)]
        plain, decisive = (
            minimize(loss, start, (each,), "L-BFGS-B", jac=True, bounds=bounds, options={"maxiter": 60}).x
            for each in (0, DECISIVENESS)
        )
        unsure = softmax(choices.evidence @ decisive[:count], 1).max(1) < 0.9
        best = decisive if unsure.mean() < FEW_UNSURE else plain
        return cls(best[:count], softmax([0, *best[count:]]), families)

    def log_probabilities(self, choices: Choices) -> np.ndarray:
        """n × M: of each concept, by the evidence alone."""
        return log_softmax(choices.evidence @ self.weights, 1).clip(-60)

    def judge(self, choices: Choices) -> tuple[np.ndarray, np.ndarray]:
        """The log odds that each label is wrong, and the likeliest other concept."""
        if choices.concepts.shape[1] == 1:
            return np.full(len(choices.concepts), -np.inf), choices.concepts[:, 0]
        prior = np.tensordot(self.rates, _ways(choices, self.families), 1)
        joint = np.exp(self.log_probabilities(choices)) * prior
        suggested = choices.concepts[np.arange(len(joint)), 1 + joint[:, 1:].argmax(1)]
        return np.log(joint[:, 1:].sum(1) / joint[:, 0]), suggested


def _ways(choices: Choices, families: np.ndarray) -> np.ndarray:
    """3 × n × M: how probably each concept gets the label, if kept, swapped or swapped within its family."""
    kept = np.broadcast_to(np.arange(choices.concepts.shape[1]) == 0, choices.concepts.shape)
    family = families[choices.concepts]
    relatives = np.maximum(np.bincount(families)[family] - 1, 1)
    return np.stack([kept, ~kept / max(len(families) - 1, 1), ~kept * (family == family[:, :1]) / relatives])


def evidence_of_vectors(vectors: np.ndarray, appearance: Appearance) -> np.ndarray:
    """n × K × 4: the three votes, and how common each concept is."""
    commonness = np.broadcast_to(
        np.log1p(appearance.sizes)[:, None] / 2, (len(vectors), len(appearance.sizes), 1)
    )
    return np.concatenate([appearance.votes(vectors), commonness], -1)


def evidence_of_claims(claims: Claims, appearance: Appearance, shapes: Shapes) -> np.ndarray:
    """n × K × F: by appearance, by size and proportions, by the image's other labels and by predictions."""
    scene, boxes, count = claims.scene, claims.objects.boxes, len(appearance.sizes)
    plain = evidence_of_vectors(claims.vectors, appearance)
    own_shapes = log_shapes(boxes, scene.size)
    # The look of a small object says less, so its votes may get other weights than a large one's.
    largeness = np.clip((own_shapes[:, 0] + 2.6) / 1.2, -1, 1)[:, None, None]
    pieces = [
        shapes.log_density(own_shapes) / 2,
        *_of_other_labels(claims, count),
        *_of_predictions(claims, count),
    ]
    return np.concatenate([plain, 0.3 * largeness * plain[..., :3], np.stack(pieces, -1)], -1)


def _of_other_labels(claims: Claims, count: int) -> list[np.ndarray]:
    """An object probably has the concept of a look-alike beside it, and not that of what it lies on."""
    scene, boxes, labels = claims.scene, claims.objects.boxes, claims.scene.labels
    within, holding = geometry.inside(boxes, labels.boxes), geometry.inside(labels.boxes, boxes).T
    unlike_in_shape = np.abs(np.log(geometry.sides(boxes)[:, None] / geometry.sides(labels.boxes))).sum(-1)
    likeness = np.maximum(claims.vectors @ claims.label_vectors.T, 0) ** 2 * np.exp(-unlike_in_shape / 3)
    beside = likeness * (1 - np.maximum(within, holding))
    beside, within, same = (
        strongest(each * claims.others, scene.labels.concepts, count)
        for each in (beside, within, geometry.iou(boxes, labels.boxes))
    )
    return [4 * beside, -within, -3 * same]


def _of_predictions(claims: Claims, count: int) -> list[np.ndarray]:
    """Predictions at the object's place, by their score. One that another label explains is no evidence."""
    predicted = claims.predicted
    match = np.clip((claims.prediction_overlaps - 0.2) / 0.6, 0, 1) * claims.unexplained
    return [
        3 * strongest(match * predicted.scores**power, predicted.concepts, count) for power in (0.3, 1, 8)
    ]
