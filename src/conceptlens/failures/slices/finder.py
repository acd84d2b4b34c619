"""Finds slices on half of the groups, and keeps those that the other half confirms."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from conceptlens.failures.slices.candidates import Candidate, Candidates, Rule, preference
from conceptlens.failures.slices.cases import Cases
from conceptlens.failures.slices.coordinates import Coordinates
from conceptlens.failures.slices.cuts import log_ratio
from conceptlens.failures.slices.excess import Excess, measure_excess, rates_like_others
from conceptlens.stats.dependence import independent_shares

SPLITS = 3  # into halves. Each half searches once, so that a small slice does not depend on one split's luck
FEWEST_GROUPS = 4  # that confirm a slice
FEWEST_ERRORS = 10  # with fewer in all, nothing is searched
SMALLEST_ODDS_RATIO = 2.0  # a smaller excess is not worth a look, however certain it is
NEW_ERRORS = 0.4  # the share of a slice's errors that must lie in no better slice


@dataclass(frozen=True)
class ConfirmedSlice:
    rule: Rule
    members: np.ndarray  # positions, the most typical first
    unseen: np.ndarray  # those of them in the groups that did not find it
    held_out: Excess  # on those groups
    p_value: float  # corrected for all searches
    extra_errors: float  # beyond what concept and size predict, and in no slice that was preferred


class _Confirmation(NamedTuple):
    candidate: Candidate
    unseen: np.ndarray
    held_out: Excess
    p_value: float


def find_slices(
    cases: Cases, points: Coordinates, traits: pd.DataFrame, alpha: float, seed: int = 0
) -> list[ConfirmedSlice]:
    """The slices, by the errors that they account for. Errors at random give any with a chance of `alpha`.

    `traits` has a column for each trait, in which a higher number means more of it.
    """
    if not searchable(cases):
        return []
    rng = np.random.default_rng(seed)
    candidates = Candidates(cases, points, traits, rng)
    confirmed: list[_Confirmation] = []
    for _ in range(SPLITS):
        half = (rng.permutation(cases.groups.max() + 1) % 2 == 0)[cases.groups]
        for seen in (half, ~half):
            confirmed += _confirmed(cases, candidates.search(seen), ~seen, alpha)
    return sorted(_distinct(cases, points, confirmed, alpha), key=lambda each: -each.extra_errors)


def searchable(cases: Cases) -> bool:
    fewer = int(min(cases.failed.sum(), (~cases.failed).sum()))
    return fewer >= FEWEST_ERRORS and len(np.unique(cases.groups)) >= 4 * FEWEST_GROUPS


def _confirmed(
    cases: Cases, found: list[Candidate], unseen: np.ndarray, alpha: float
) -> Iterator[_Confirmation]:
    """Holm's method within one search's share of α, with a weight of 1 / n for its n-th candidate."""
    in_any = _mask(cases, *(each.members for each in found))
    unexplained = unseen.copy()
    open_weight = sum(1 / rank for rank in range(1, len(found) + 1))
    for rank, candidate in enumerate(sorted(found, key=lambda each: -each.evidence), 1):
        inside = _mask(cases, candidate.members)
        # It must fail beyond the slices before it. The other candidates are no fair comparison.
        own = measure_excess(cases, inside, unexplained & (inside | ~in_any))
        if own is None or own.groups < FEWEST_GROUPS or own.odds_ratio < SMALLEST_ODDS_RATIO:
            continue
        p_value = own.p_value * 2 * SPLITS * rank * open_weight
        if p_value < alpha:
            unexplained &= ~inside
            open_weight -= 1 / rank
            yield _Confirmation(
                candidate,
                np.flatnonzero(inside & unseen),
                measure_excess(cases, inside, unseen) or own,
                p_value,
            )


def _distinct(
    cases: Cases, points: Coordinates, confirmed: list[_Confirmation], alpha: float
) -> Iterator[ConfirmedSlice]:
    """Several searches find the same slice. The version that fits all objects best stands for it."""

    def fit(each: _Confirmation) -> float:
        members = each.candidate.members
        weights = independent_shares(cases.groups[members], cases.correlation)
        sums = np.stack([np.ones(len(members)), cases.failed[members], cases.expected[members]]) @ weights
        return float(preference(float(log_ratio(sums)), sums[1] / sums[0], points.likeness(members)))

    taken = _mask(cases)
    for candidate, unseen, held_out, p_value in sorted(confirmed, key=fit, reverse=True):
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
        yield ConfirmedSlice(candidate.rule, members, unseen, held_out, p_value, float(extra))


def _mask(cases: Cases, *positions: np.ndarray) -> np.ndarray:
    mask = np.zeros(len(cases), bool)
    for each in positions:
        mask[each] = True
    return mask
