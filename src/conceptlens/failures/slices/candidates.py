"""All the sets of objects that could be a slice, and the choice of those that fail most clearly.

A candidate is a ranking of objects with a cut through it. The ranking is a trait, upwards or downwards, or a
direction among the vectors. It covers all concepts or one.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from conceptlens.failures.slices.cases import Cases
from conceptlens.failures.slices.cuts import Rankings
from conceptlens.failures.slices.directions import directions
from conceptlens.failures.slices.excess import rates_like_others
from conceptlens.stats.dependence import independent_shares

SEARCHED = 30_000  # objects, at most. The others still belong to slices and test them
OBJECTS_OF_A_CONCEPT, ERRORS_OF_A_CONCEPT = 40, 10  # from which it is also searched on its own
MOST_CONCEPTS = 50
MOST_SLICES = 6  # that one search proposes
# In units of log likelihood: the evidence that any candidate needs, and what a direction needs on top,
# because a trait is easier to act on.
LEAST_EVIDENCE, DIRECTION_COST = 4.0, 1.0


@dataclass(frozen=True)
class TraitCut:
    name: str
    above: bool  # whether members lie above the threshold or below it
    threshold: float


@dataclass(frozen=True)
class Candidate:
    concept: int | None  # None if it spans concepts
    trait: TraitCut | None  # None if it is a direction
    members: np.ndarray  # positions, the most typical first
    evidence: float


def preference(evidence: np.ndarray, rate: np.ndarray) -> np.ndarray:
    """By evidence alone, a loose set that holds two slices would beat each of them."""
    return evidence * rate**2


class Candidates:
    """`points` are whitened coordinates, and `traits` has a column of numbers for each trait."""

    def __init__(
        self, cases: Cases, points: np.ndarray, traits: pd.DataFrame, rng: np.random.Generator
    ) -> None:
        self.cases, self.points, self.trait_names = cases, points, traits.columns
        self.traits = traits.to_numpy(np.float32, na_value=np.nan)
        self.weights = independent_shares(cases.groups, cases.correlation)
        searched = np.sort(rng.permutation(len(cases))[:SEARCHED])
        shared = directions(points, cases.groups, rng)
        self._scopes = [self._scope(None, searched, shared)]
        for concept in _large_concepts(cases.concepts[searched], cases.failed[searched]):
            rows = searched[cases.concepts[searched] == concept]
            own = directions(points[rows], cases.groups[rows], rng)
            self._scopes.append(self._scope(concept, rows, np.hstack([own, shared])))

    def search(self, seen: np.ndarray) -> list[Candidate]:
        """Chooses by the errors of the `seen` objects. Each candidate explains what the earlier ones left."""
        found: list[Candidate] = []
        left, expected = seen.copy(), self.cases.expected
        while len(found) < MOST_SLICES and (best := self._best(expected, self.weights * left)):
            found.append(best)
            left[best.members] = False
            expected = rates_like_others(self.cases, np.arange(len(left)), np.flatnonzero(left))
        return found

    def _scope(self, concept: int | None, rows: np.ndarray, axes: np.ndarray) -> "_Scope":
        traits = self.traits[rows]
        return _Scope(concept, rows, axes, Rankings(np.hstack([traits, -traits, self.points[rows] @ axes])))

    def _best(self, expected: np.ndarray, weights: np.ndarray) -> Candidate | None:
        best, most = None, 0.0
        for scope in self._scopes:
            rows = scope.rows
            cuts = scope.rankings.best_cuts(self.cases.failed[rows], expected[rows], weights[rows])
            evidence = cuts.evidence - LEAST_EVIDENCE
            evidence[2 * len(self.trait_names) :] -= DIRECTION_COST
            if scope.concept is not None:  # among many concepts, one looks bad by chance
                evidence -= np.log(len(self._scopes))
            preferred = preference(evidence, cuts.rates)
            if preferred.max(initial=0) > most:
                column, most = int(preferred.argmax()), preferred.max()
                best = scope, column, float(cuts.thresholds[column]), float(evidence[column])
        return None if best is None else self._candidate(*best)

    def _candidate(self, scope: "_Scope", column: int, threshold: float, evidence: float) -> Candidate:
        count, trait = len(self.trait_names), None
        if column < 2 * count:
            sign = 1 if column < count else -1
            scores = sign * self.traits[:, column % count]
            trait = TraitCut(self.trait_names[column % count], sign > 0, sign * threshold)
        else:
            scores = self.points @ scope.axes[:, column - 2 * count]
        inside = scores > threshold
        if scope.concept is not None:
            inside &= self.cases.concepts == scope.concept
        members = np.flatnonzero(inside)
        return Candidate(scope.concept, trait, members[np.argsort(-scores[members], kind="stable")], evidence)


@dataclass(frozen=True)
class _Scope:
    """The rankings of all concepts, or of one: the traits upwards, the traits downwards, and the axes."""

    concept: int | None
    rows: np.ndarray
    axes: np.ndarray
    rankings: Rankings


def _large_concepts(concepts: np.ndarray, failed: np.ndarray) -> list[int]:
    objects, errors = np.bincount(concepts), np.bincount(concepts, failed)
    large = (objects >= OBJECTS_OF_A_CONCEPT) & (errors >= ERRORS_OF_A_CONCEPT) & (objects < len(concepts))
    order = np.argsort(-errors, kind="stable")
    return order[large[order]][:MOST_CONCEPTS].tolist()
