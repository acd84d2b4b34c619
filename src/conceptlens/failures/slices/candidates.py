"""All the sets of objects that could be a slice, and the choice of those that fail most clearly.

A candidate is a ranking of objects with a cut through it. The ranking is by a trait, or along a direction
among the vectors. It covers all concepts or one.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from conceptlens.failures.slices.cases import Cases
from conceptlens.failures.slices.coordinates import Coordinates
from conceptlens.failures.slices.cuts import Rankings
from conceptlens.failures.slices.directions import directions
from conceptlens.failures.slices.excess import rates_like_others
from conceptlens.stats.dependence import independent_shares
from conceptlens.stats.significance import ENOUGH

SEARCHED = 30_000  # objects, at most. The others still belong to slices and test them
OBJECTS_OF_A_CONCEPT, ERRORS_OF_A_CONCEPT = 40, 10  # from which it is also searched on its own
MOST_CONCEPTS = 50
SHORTLIST = 20  # candidates whose members are looked at, for each choice
MOST_SLICES = 6  # that one search proposes
# In units of log likelihood: the evidence that any candidate needs, and what a direction needs on top,
# because a trait is easier to act on.
LEAST_EVIDENCE, DIRECTION_COST = 4.0, 1.0


@dataclass(frozen=True, eq=False)
class Rule:
    """What makes an object a member. It also applies to objects that were not searched."""

    concept: int | None  # None if it spans concepts
    trait: str | None
    axis: np.ndarray | None  # if there is no trait
    threshold: float

    def members(self, concepts: np.ndarray, points: Coordinates, traits: pd.DataFrame) -> np.ndarray:
        """Positions, the most typical first."""
        scores = traits[self.trait].to_numpy(np.float32) if self.axis is None else points.along(self.axis)
        inside = scores > self.threshold
        if self.concept is not None:
            inside &= concepts == self.concept
        members = np.flatnonzero(inside)
        return members[np.argsort(-scores[members], kind="stable")]


@dataclass(frozen=True)
class Candidate:
    rule: Rule
    members: np.ndarray
    evidence: float


@dataclass(frozen=True)
class _Scope:
    """The objects of all concepts or of one, ranked by each trait and then along each axis."""

    concept: int | None
    rows: np.ndarray
    axes: np.ndarray
    rankings: Rankings
    weights: np.ndarray  # the share of an independent object that each counts as


def preference(evidence: float, rate: float, likeness: float) -> float:
    """By evidence alone, a loose set that holds two slices would beat each of them. It is less alike."""
    return evidence * rate**2 * likeness


class Candidates:
    def __init__(
        self, cases: Cases, points: Coordinates, traits: pd.DataFrame, rng: np.random.Generator
    ) -> None:
        self.cases, self.points, self.traits = cases, points, traits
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
        while len(found) < MOST_SLICES and (best := self._best(expected, left)):
            found.append(best)
            left[best.members] = False
            expected = rates_like_others(self.cases, np.arange(len(left)), np.flatnonzero(left))
        return found

    def _scope(self, concept: int | None, rows: np.ndarray, axes: np.ndarray) -> _Scope:
        scores = np.hstack([self.traits.iloc[rows].to_numpy(np.float32), self.points[rows].along(axes)])
        # Slices that cover whole images are themselves a large part of the correlation within groups.
        weights = independent_shares(self.cases.groups[rows], self.cases.correlation / 2)
        return _Scope(concept, rows, axes, Rankings(scores), weights)

    def _best(self, expected: np.ndarray, left: np.ndarray) -> Candidate | None:
        shortlist = [each for scope in self._scopes for each in self._strongest(scope, expected, left)]
        shortlist.sort(key=lambda each: -each[1] * each[2] ** 2)
        best, most = None, 0.0
        for rule, evidence, rate in shortlist[:SHORTLIST]:
            members = rule.members(self.cases.concepts, self.points, self.traits)
            if len(np.unique(self.cases.groups[members])) < ENOUGH:  # half of them could confirm nothing
                continue
            if (preferred := preference(evidence, rate, self.points.likeness(members))) > most:
                best, most = Candidate(rule, members, evidence), preferred
        return best

    def _strongest(
        self, scope: _Scope, expected: np.ndarray, left: np.ndarray
    ) -> Iterator[tuple[Rule, float, float]]:
        """Rules, each with its evidence beyond the least that is needed, and with its rate of errors."""
        rows, traits = scope.rows, len(self.traits.columns)
        cuts = scope.rankings.best_cuts(self.cases.failed[rows], expected[rows], scope.weights * left[rows])
        evidence = cuts.evidence - LEAST_EVIDENCE
        evidence[traits:] -= DIRECTION_COST
        if scope.concept is not None:  # among many concepts, one looks bad by chance
            evidence -= np.log(len(self._scopes))
        for column in np.argsort(-evidence, kind="stable")[: min(SHORTLIST, (evidence > 0).sum())]:
            trait = self.traits.columns[column] if column < traits else None
            axis = scope.axes[:, column - traits] if trait is None else None
            rule = Rule(scope.concept, trait, axis, float(cuts.thresholds[column]))
            yield rule, float(evidence[column]), float(cuts.rates[column])


def _large_concepts(concepts: np.ndarray, failed: np.ndarray) -> list[int]:
    objects, errors = np.bincount(concepts), np.bincount(concepts, failed)
    large = (objects >= OBJECTS_OF_A_CONCEPT) & (errors >= ERRORS_OF_A_CONCEPT) & (objects < len(concepts))
    order = np.argsort(-errors, kind="stable")
    return order[large[order]][:MOST_CONCEPTS].tolist()
