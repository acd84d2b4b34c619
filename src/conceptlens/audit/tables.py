"""A study's suspect labels as tables."""

import pandas as pd

from conceptlens.analysis.space import Space
from conceptlens.analysis.tables import ranked
from conceptlens.audit.suspects import suspects


def suspect_table(space: Space) -> pd.DataFrame:
    """Every sample with a score, most suspect first.

    Columns: row, concept, suggested, score (positive where the suggested concept fits better), and likely
    (whether the label is wrong beyond doubt).
    """
    found = suspects(space.vectors, space.labels, space.pairs.neighbours, space.touching, space.iou)
    return ranked(
        space, suggested=space.spaces.names(found.suggested), score=found.scores, likely=found.likely
    )


def with_second_labels(table: pd.DataFrame, twice: pd.DataFrame) -> pd.DataFrame:
    """Adds `also_labelled`: the other concepts on the same region."""
    also: dict[int, set[str]] = {}
    for line in twice.itertuples():
        also.setdefault(line.row, set()).add(line.other)
        also.setdefault(line.other_row, set()).add(line.concept)
    return table.assign(also_labelled=[sorted(also.get(row, ())) for row in table["row"]])
