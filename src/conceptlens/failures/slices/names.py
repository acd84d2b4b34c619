"""Says what the members of a slice have in common: in traits, and with the naming encoder in words."""

import numpy as np
import pandas as pd

from conceptlens.data.dataset import Tally
from conceptlens.failures.slices.cases import Cases
from conceptlens.naming.contrast import contrast, without
from conceptlens.naming.encoder import Encoder
from conceptlens.naming.sample_crops import embed_samples
from conceptlens.naming.vocabulary import Words
from conceptlens.stats.significance import ANSWER, significant
from conceptlens.store.folder import StudyFolder

COMPARED = 200  # members, each from another group
SMALLEST_AUC = 0.75  # how often a member has more of a trait than another object
CROPS = 16  # of members, and of others
FEWEST_CROPS = 4


def matched(cases: Cases, members: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Members of different groups, the most typical first, and others of the same concepts and sizes."""
    inside = members[~pd.Series(cases.groups[members]).duplicated().to_numpy()][:COMPARED]
    rest = np.random.default_rng(seed).permutation(np.setdiff1d(np.arange(len(cases)), members))
    rest = rest[~pd.Series(cases.concept_in_group[rest]).duplicated().to_numpy()]

    def numbered(rows: np.ndarray) -> pd.DataFrame:
        table = pd.DataFrame({"row": rows, "stratum": cases.strata[rows]})
        return table.assign(place=table.groupby("stratum").cumcount())

    # Up to two others for each member.
    pairs = numbered(np.tile(inside, 2)).merge(numbered(rest), on=["stratum", "place"])
    return inside, pairs["row_y"].to_numpy()


def marked_traits(traits: pd.DataFrame, inside: np.ndarray, others: np.ndarray) -> list[str]:
    """The columns in which `inside` lies above `others` beyond doubt, clearest first."""
    from scipy.stats import mannwhitneyu

    if traits.empty or not len(others):
        return []
    both = traits.iloc[np.concatenate([inside, others])]
    values = both.fillna(both.median()).fillna(0).to_numpy()
    test = mannwhitneyu(
        values[: len(inside)], values[len(inside) :], alternative="greater", method="asymptotic"
    )
    auc = test.statistic / (len(inside) * len(others))
    clear = (auc >= SMALLEST_AUC) & significant(test.pvalue, ANSWER, len(auc))
    return [traits.columns[place] for place in np.argsort(-auc, kind="stable") if clear[place]]


def word_for(
    folder: StudyFolder, inside: np.ndarray, others: np.ndarray, encoder: Encoder, words: Words, seed: int
) -> str | None:
    """A word that fits the samples `inside` and not the `others` beyond doubt, if there is one."""
    parts = [
        embed_samples(folder, pd.unique(rows[rows >= 0])[:CROPS], encoder, Tally())
        for rows in (inside, others)
    ]
    (rows, own), (_, rest) = parts
    candidates = without(words, folder.samples["concept"].iloc[rows].unique().tolist())
    if min(len(own), len(rest)) < FEWEST_CROPS or len(candidates.texts) < 2:
        return None
    return contrast([own], rest, candidates, seed).name
