"""Finds slices on half of the groups, and keeps those that the other half confirms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from conceptlens.failures.slices.candidates import Candidate, Candidates, TraitCut, preference
from conceptlens.failures.slices.cases import Cases
from conceptlens.failures.slices.coordinates import coordinates, whitened
from conceptlens.failures.slices.cuts import log_ratio
from conceptlens.failures.slices.excess import Excess, measure_excess, rates_like_others

SPLITS = 3  # into halves. Each half searches once, so that a small slice does not depend on one split's luck
FEWEST_GROUPS = 4  # that confirm a slice
FEWEST_ERRORS = 10  # with fewer in all, nothing is searched
SMALLEST_ODDS_RATIO = 2.0  # a smaller excess is not worth a look, however certain it is
NEW_ERRORS = 0.4  # the share of a slice's errors that must lie in no better slice


@dataclass(frozen=True)
class ConfirmedSlice:
    concept: int | None  # None if it spans concepts
    trait: TraitCut | None  # None if the vectors define it
    members: np.ndarray  # positions, the most typical first
    held_out: Excess  # on the groups that did not find it
    p_value: float  # corrected for all searches
    extra_errors: float  # beyond what concept and size predict, and in no slice that was preferred


class _Confirmation(NamedTuple):
    candidate: Candidate
    held_out: Excess
    p_value: float


def find_slices(
    cases: Cases, layers: Sequence[np.ndarray], traits: pd.DataFrame, alpha: float, seed: int = 0
) -> list[ConfirmedSlice]:
    """The slices, by the errors that they account for. Errors at random give any with a chance of `alpha`.

    Args:
        layers: For each layer, a vector for each object. NaN where an object has none.
        traits: A column of numbers, or of yes and no, for each trait.
    """
    if not searchable(cases):
        return []
    rng = np.random.default_rng(seed)
    points = whitened(coordinates(layers, cases.concepts, cases.areas, rng))
    candidates = Candidates(cases, points, traits, rng)
    confirmed: list[_Confirmation] = []
    for _ in range(SPLITS):
        half = (rng.permutation(cases.groups.max() + 1) % 2 == 0)[cases.groups]
        for seen in (half, ~half):
            confirmed += _confirmed(cases, candidates.search(seen), ~seen, alpha)
    return sorted(_distinct(cases, candidates.weights, confirmed, alpha), key=lambda each: -each.extra_errors)


def searchable(cases: Cases) -> bool:
    fewer = int(min(cases.failed.sum(), (~cases.failed).sum()))
    return fewer >= FEWEST_ERRORS and len(np.unique(cases.groups)) >= 4 * FEWEST_GROUPS


def _confirmed(
    cases: Cases, found: list[Candidate], unseen: np.ndarray, alpha: float
) -> Iterator[_Confirmation]:
    """The n-th strongest candidate of a search gets 1 / n(n + 1) of that search's share of α."""
    in_any = _mask(cases, *(each.members for each in found))
    unexplained = unseen.copy()
    for rank, candidate in enumerate(sorted(found, key=lambda each: -each.evidence), 1):
        inside = _mask(cases, candidate.members)
        # It must fail beyond the slices before it. The other candidates are no fair comparison.
        own = measure_excess(cases, inside, unexplained & (inside | ~in_any))
        if own is None or own.groups < FEWEST_GROUPS or own.odds_ratio < SMALLEST_ODDS_RATIO:
            continue
        p_value = own.p_value * 2 * SPLITS * rank * (rank + 1)
        if p_value < alpha:
            unexplained &= ~inside
            yield _Confirmation(candidate, measure_excess(cases, inside, unseen) or own, p_value)


def _distinct(
    cases: Cases, weights: np.ndarray, confirmed: list[_Confirmation], alpha: float
) -> Iterator[ConfirmedSlice]:
    """Several searches find the same slice. The version that fits all objects best stands for it."""
    terms = weights[:, None] * np.stack([np.ones(len(cases)), cases.failed, cases.expected], 1)

    def fit(each: _Confirmation) -> float:
        sums = terms[each.candidate.members].sum(0)
        return float(preference(log_ratio(sums), sums[1] / sums[0]))

    taken = _mask(cases)
    for candidate, held_out, p_value in sorted(confirmed, key=fit, reverse=True):
        members = candidate.members
        new = members[~taken[members]]
        if cases.failed[new].sum() < NEW_ERRORS * cases.failed[members].sum():
            continue
        # What a wider version of a slice adds to it must fail clearly too.
        others = ~taken & ~_mask(cases, members)
        added = measure_excess(cases, _mask(cases, new), ~taken)
        if taken[members].any() and (added is None or added.p_value >= alpha):
            continue
        taken[members] = True
        extra = cases.failed[new].sum() - rates_like_others(cases, new, np.flatnonzero(others)).sum()
        yield ConfirmedSlice(candidate.concept, candidate.trait, members, held_out, p_value, float(extra))


def _mask(cases: Cases, *positions: np.ndarray) -> np.ndarray:
    mask = np.zeros(len(cases), bool)
    for each in positions:
        mask[each] = True
    return mask
