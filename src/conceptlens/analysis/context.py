"""How much a model leans on a concept's surroundings."""

import numpy as np
import pandas as pd

from conceptlens.analysis.space import Spaces
from conceptlens.errors import ConceptLensError
from conceptlens.stats.intervals import mean_interval


def context_scores(spaces: Spaces, layer: str) -> pd.DataFrame:
    """Per concept, the mean of 1 − cosine between each sample's ordinary and context-free LoCE.

    0 means that the surroundings change nothing. Small objects score higher whatever their concept, so
    `from_size` is what a straight line through all samples predicts from the logarithm of their area.
    """
    folder = spaces.folder
    if not folder.manifest.settings.get("backgrounds"):
        raise ConceptLensError(f"{folder.path} has no context scores. Fit a study with --context-free.")
    fits = folder.fits(layer)
    known = spaces.usable(layer) & np.isfinite(fits.context)
    samples, scores = folder.samples[known], fits.context[known]
    design = np.stack([np.ones(len(scores)), np.log(samples["area"].to_numpy())], 1)
    expected = design @ np.linalg.lstsq(design, scores)[0]
    groups = spaces.groups[known]
    rows = [
        (concept, len(rows), *mean_interval(scores[rows], groups[rows]), expected[rows].mean())
        for concept, rows in samples.groupby("concept").indices.items()
    ]
    table = pd.DataFrame(rows, columns=["concept", "samples", "context", "low", "high", "from_size"])
    return table.sort_values("context", ascending=False, ignore_index=True)
