"""The pairs of concepts that look alike in a layer."""

import numpy as np
import pandas as pd

from conceptlens.analysis import metrics, scores
from conceptlens.analysis.confusion import MIXED, confused
from conceptlens.analysis.results import Confusion
from conceptlens.analysis.space import Space
from conceptlens.analysis.tables import confused_pairs
from conceptlens.stats.intervals import MUTUAL, Estimate, wilson
from conceptlens.stats.significance import ENOUGH

EVIDENCE = 24  # pairs for each direction of a confusion


def confusions(space: Space) -> list[Confusion]:
    if not scores.learned(space):
        return []
    overlap, control = metrics.overlap_matrix(space.pairs, space.labels), scores.overlap_control(space)
    sizes = np.where(space.group_counts >= ENOUGH, space.group_counts, 0)
    found = []
    for first, second in confused(space.pairs, space.labels, overlap, sizes):
        apart = _where_apart(space, first, second)
        if apart is None:
            continue
        ways = [(first, second), (second, first)]
        there, back = (Estimate(*wilson(overlap[way], sizes[way[0]] / MUTUAL), control[way]) for way in ways)
        names = space.spaces.concepts[first], space.spaces.concepts[second]
        found.append(Confusion(names, there, back, _clearest(apart)))
    return found


def _where_apart(space: Space, first: int, second: int) -> list[pd.DataFrame] | None:
    """Both directions' confused pairs, among the objects that do not lie on one of the other concept.

    A cell that shows a tie also shows its wearer, so the two are neighbours without looking alike. None if
    the concepts do not mix once such objects are left out, or are hardly ever seen apart.
    """
    touching = space.touching[np.isin(space.labels[space.touching], (first, second)).all(1)]
    alone = np.setdiff1d(np.append(space.members[first], space.members[second]), touching)
    apart = Space(space.spaces, space.layer, space.rows[alone]) if len(touching) else space
    if apart.group_counts[[first, second]].min() < ENOUGH:
        return None
    ways = [(first, second), (second, first)]
    tables = [confused_pairs(apart, *way) for way in ways]
    mixing = sum(len(table) / len(apart.members[own]) for table, (own, _) in zip(tables, ways, strict=True))
    return tables if mixing >= MIXED else None


def _clearest(tables: list[pd.DataFrame]) -> np.ndarray:
    """m × 2 rows, each pair once."""
    both = pd.concat([table.head(EVIDENCE) for table in tables])
    pairs = both[["row", "other_row"]].to_numpy()[
        np.argsort(both["distance"] - both["own_distance"], kind="stable")
    ]
    return pairs[np.sort(np.unique(np.sort(pairs), axis=0, return_index=True)[1])]
