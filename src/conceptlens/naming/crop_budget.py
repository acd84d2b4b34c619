"""Which samples are encoded to name a study's sub-concepts and confusions, within a budget of crops."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from pandas import DataFrame

from conceptlens.analysis.results import Confusion, SubConcept
from conceptlens.stats.indexing import first_of_each

FEWEST = 8  # crops of a group; fewer seldom give a reliable word
BACKGROUND = 24  # random samples that confusions are compared with
FOR_SPLITS = 0.65  # of the budget, where confusions compete for it


@dataclass(frozen=True)
class NamingQuestion:
    """What do the rows of `parts` have that `others` lack?"""

    about: SubConcept | Confusion
    concepts: Sequence[str]
    parts: list[np.ndarray]
    others: np.ndarray


@dataclass
class CropPlan:
    budget: int
    questions: list[NamingQuestion] = field(default_factory=list)
    rows: set[int] = field(default_factory=set)
    left_out: int = 0  # sub-concepts and confusions

    def ask(self, questions: list[NamingQuestion], share: float = 1.0) -> None:
        """Takes all of the questions or none."""
        asked = (rows.tolist() for each in questions for rows in (*each.parts, each.others))
        rows = self.rows.union(*asked)
        if len(rows) <= share * self.budget:
            self.questions += questions
            self.rows = rows
        else:
            self.left_out += len(questions)


def default_budget(images: int) -> int:
    """It grows with the study, so that naming stays a small multiple of the fit."""
    return int(np.clip(0.7 * images, 300, 2000))


def plan(
    samples: DataFrame, splits: list[list[SubConcept]], confusions: list[Confusion], budget: int, seed: int
) -> CropPlan:
    """`splits` and `confusions` are served in their order."""
    result, most = CropPlan(budget), int(np.clip(budget // 25, 12, 32))
    concepts, groups = samples["concept"].to_numpy(), samples["group"].to_numpy()

    def first(rows: np.ndarray, count: int) -> np.ndarray:
        """One row of each group of images."""
        return rows[first_of_each(groups[rows])[:count]]

    share = max(FOR_SPLITS, 1 - (BACKGROUND + most * len(confusions)) / budget) if confusions else 1.0
    size = int(np.clip(share * budget // max(sum(map(len, splits)), 1), FEWEST, most))
    for siblings in splits:
        chosen = [first(each.members, size) for each in siblings]
        questions = [
            NamingQuestion(each, [each.concept], [chosen[k]], np.concatenate(chosen[:k] + chosen[k + 1 :]))
            for k, each in enumerate(siblings)
        ]
        result.ask(questions, share)

    shuffled = np.random.default_rng(seed).permutation(len(samples))
    for confusion in confusions:
        rows = np.array(confusion.rows)
        parts = [first(rows[concepts[rows] == concept], most // 2) for concept in confusion.concepts]
        others = shuffled[~samples["concept"].isin(confusion.concepts).to_numpy()[shuffled]][:BACKGROUND]
        if len(others):
            result.ask([NamingQuestion(confusion, confusion.concepts, parts, others)])
    return result
