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
