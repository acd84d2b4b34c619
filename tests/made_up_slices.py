"""A weak spot for tests of findings and pages, which no search has found."""

from conceptlens.failures.slices.excess import Excess
from conceptlens.failures.slices.results import MEMBER_COLUMNS, WeakSpot, WeakSpots


def made_up_weak_spots(folder, rows, word):
    members = (
        folder.samples.iloc[rows].assign(row=rows, group=rows, failed=True).reindex(columns=MEMBER_COLUMNS)
    )
    spot = WeakSpot(
        task="detection",
        failure="misses",
        concept=members["concept"].iat[0],
        trait=None,
        cut=None,
        marks=(),
        members=members,
        compared_with=rows[:0],
        held_out=Excess(objects=100, groups=100, errors=61, low=0.5, high=0.7, expected=0.12, p_value=1e-6),
        p_value=1e-4,
        extra_errors=49,
        share=0.1,
        in_training=None,
        word=word,
    )
    return WeakSpots((spot,), None, ())
