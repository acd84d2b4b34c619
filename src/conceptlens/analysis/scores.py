"""Tables of a layer's metrics: overall, by concept, by supercategory and by k, each beside its control."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from conceptlens.analysis import metrics
from conceptlens.analysis.context import context_scores
from conceptlens.analysis.space import Space
from conceptlens.stats.indexing import members, ratio
from conceptlens.stats.intervals import MUTUAL, Estimate, p_positive, share_interval, wilson_ends
from conceptlens.stats.significance import ENOUGH, PREMISE, significant

CURVE = (1, 2, 3, 5, 10, 20, 30, 40)
# The share of the way from chance to perfect retrieval that a layer must go. Untrained networks reach about
# half of this on photographs, by colour alone.
LEAST_SKILL = 0.2
UNDEFINED = Estimate(np.nan, np.nan, np.nan, np.nan)

Measures = dict[str, tuple[np.ndarray, np.ndarray]]  # a value and a control for each of the study's samples


def mean(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


def columns(estimates: Mapping[str, Estimate]) -> dict[str, float]:
    """X, X_low, X_high and X_control for each estimate."""
    ends = ("", "_low", "_high", "_control")
    return {
        name + end: part for name, each in estimates.items() for end, part in zip(ends, each, strict=True)
    }


def _retrieval(space: Space, k: int) -> Measures:
    neighbours, (relevant, total) = space.pairs.neighbours, space.candidates
    precision = metrics.precision(neighbours, space.labels, k)
    average = metrics.average_precision(neighbours, space.labels, k, relevant)
    chance = metrics.chance_average_precision(relevant, total, k)
    return {
        "precision": (space.spread(precision), space.spread(ratio(relevant, total))),
        "average_precision": (space.spread(average), space.spread(chance)),
    }


def _measures(space: Space) -> Measures:
    fits, overlapped = space.folder.fits(space.layer), metrics.overlapped(space.pairs)
    small = space.spaces.too_small(space.layer)
    chance = np.where(np.isnan(overlapped), np.nan, 1 - ratio(*space.candidates))
    return {
        "iou": (np.where(small, np.nan, np.nan_to_num(fits.iou)), np.where(small, np.nan, fits.control_iou)),
        **_retrieval(space, space.spaces.k),
        "overlap": (space.spread(overlapped), space.spread(chance)),
    }


def _estimates(
    space: Space, measures: Measures, rows: np.ndarray | slice = slice(None)
) -> dict[str, Estimate]:
    groups = space.spaces.groups[rows]
    return {
        name: Estimate(
            *share_interval(values[rows], groups, 1 if name == "iou" else MUTUAL), mean(control[rows])
        )
        for name, (values, control) in measures.items()
    }


def overall(space: Space) -> dict[str, Estimate]:
    return _estimates(space, _measures(space))


def learned(space: Space) -> bool:
    """Whether the layer tells the concepts apart: its precision is well above chance, beyond doubt."""
    chance = ratio(*space.candidates)
    gain, tests = space.precision - chance, len(space.folder.layers)
    if len(np.unique(space.groups)) < ENOUGH or not mean(gain) >= LEAST_SKILL * (1 - mean(chance)):
        return False
    return bool(significant(p_positive(gain, space.groups, MUTUAL), PREMISE, tests))


def has_structure(space: Space) -> bool:
    """Whether the layer's clusters may mean something. With one concept, that cannot be put to the test."""
    return (space.group_counts >= ENOUGH).sum() < 2 or learned(space)


def curves(space: Space) -> pd.DataFrame:
    ks = [k for k in sorted({*CURVE, space.spaces.k}) if k == 1 or k < len(space)]
    return pd.DataFrame({"k": k, **columns(_estimates(space, _retrieval(space, k)))} for k in ks)


def _by_part(space: Space, parts: np.ndarray) -> pd.DataFrame:
    """`parts` numbers all of the study's samples."""
    measures, small = _measures(space), space.spaces.too_small(space.layer)
    failed = ~space.folder.fits(space.layer).ok & ~small
    return pd.DataFrame(
        {
            "samples": len(rows),
            "failed": failed[rows].sum(),
            "too_small": small[rows].sum(),
            **columns(_estimates(space, measures, rows)),
        }
        for rows in members(parts)
    )


def by_concept(space: Space) -> pd.DataFrame:
    spaces, pairs, labels = space.spaces, space.pairs, np.arange(len(space.members))
    table = _by_part(space, spaces.labels)
    table.insert(0, "concept", spaces.concepts)
    table.insert(
        1, "supercategory", [space.folder.data.supercategories.get(each) for each in spaces.concepts]
    )
    if space.folder.manifest.settings.get("backgrounds"):
        context = context_scores(spaces, space.layer).set_index("concept").reindex(spaces.concepts)
        table[["context", "context_low", "context_high"]] = context[["context", "low", "high"]].to_numpy(
            float
        )
    closest = np.nan_to_num(pairs.closest, nan=np.inf).argmin(1)
    overlapped = metrics.overlapped(pairs) == 1
    rivals = [space.labels[pairs.rival[rows[overlapped[rows]]]] for rows in space.members]
    return table.assign(
        separation=metrics.absolute_separation(pairs, space.labels),
        closest_concept=spaces.names(np.where(np.isnan(pairs.closest[labels, closest]), -1, closest)),
        closest_row=space.rows_of(pairs.closest_row[labels, closest]),
        closest_other_row=space.rows_of(pairs.closest_other[labels, closest]),
        confused_with=spaces.names(
            np.array([np.bincount(each).argmax() if len(each) else -1 for each in rivals])
        ),
        images=[len(np.unique(space.images[rows])) for rows in space.members],
        groups=space.group_counts,
    )


def by_supercategory(space: Space) -> pd.DataFrame:
    """Averages over a supercategory's samples, as the LoCE paper does: a hit is still the same concept."""
    known = space.folder.data.supercategories
    groups, names = pd.factorize(
        pd.Series([known.get(each, "(none)") for each in space.spaces.concepts]), True
    )
    separation = metrics.absolute_separation(space.pairs, space.labels)
    table = _by_part(space, groups[space.spaces.labels])
    table.insert(0, "supercategory", names)
    table["separation"] = [mean(separation[labels]) for labels in members(groups)]
    return table if known.keys() & set(space.spaces.concepts) else table[:0]


def by_pair(space: Space) -> pd.DataFrame:
    """A line for each ordered pair of concepts, those first whose overlap is surely high for their sizes."""
    pairs, names = space.pairs, space.spaces.names
    cells = np.nonzero(~np.isnan(pairs.closest))
    overlap = metrics.overlap_matrix(pairs, space.labels)[cells]
    low, high = wilson_ends(overlap, space.group_counts[cells[0]] / MUTUAL)
    table = pd.DataFrame(
        {
            "concept": names(cells[0]),
            "other": names(cells[1]),
            "overlap": overlap,
            "overlap_low": low,
            "overlap_high": high,
            "overlap_control": overlap_control(space)[cells],
            "separation": metrics.pairwise_separation(pairs, space.labels)[cells],
            "closest_row": space.rows[pairs.closest_row[cells]],
            "closest_other_row": space.rows[pairs.closest_other[cells]],
        }
    )
    order = np.argsort(-low / table["overlap_control"].to_numpy(), kind="stable")
    return table.iloc[order].reset_index(drop=True)


def overlap_control(space: Space) -> np.ndarray:
    return metrics.chance_overlap_matrix(space.labels, len(space.members), space.candidates[0])
