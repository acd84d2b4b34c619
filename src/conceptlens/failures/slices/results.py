"""The weak spots that a search finds, with their descriptions, lists and queries."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Literal

import numpy as np
import pandas as pd

from conceptlens.analysis.export import FORMULA
from conceptlens.errors import ConceptLensError, unknown
from conceptlens.failures.evaluation import BOX, Task
from conceptlens.failures.slices.excess import Excess
from conceptlens.failures.slices.query import SliceQuery
from conceptlens.failures.slices.traits import SliceTrait
from conceptlens.failures.wording import TASKS
from conceptlens.files import digest
from conceptlens.stats.indexing import in_turn
from conceptlens.store.folder import StudyFolder

Failure = Literal["misses", "confusions", "false detections"]
MEMBER_COLUMNS = ["image", "concept", "annotation_id", *BOX, "failed", "taken_for", "score", "group", "row"]
IN_A_QUERY = 500  # samples
# What a slice's objects are taken for is worth saying from this share of its errors, in this many groups.
USUAL_SHARE, USUAL_GROUPS = 0.4, 3


@dataclass(frozen=True, eq=False)
class WeakSpot:
    task: Task
    failure: Failure
    concept: str | None  # None if it spans concepts
    trait: SliceTrait | None  # that defines it. None if its members lie together among the vectors
    cut: str | None  # through that trait, in words
    marks: tuple[str, ...]  # the other traits in which its members stand out, clearest first
    members: pd.DataFrame  # `MEMBER_COLUMNS` and `held_out`, the most typical first
    compared_with: np.ndarray  # rows of other samples of the same concepts and sizes
    held_out: Excess  # on the groups that did not find it
    p_value: float
    extra_errors: float  # beyond what concept and size predict
    share: float  # of the searched objects of its concepts
    in_training: tuple[int, int] | None  # the training objects in it, and all of its concepts
    word: str | None = None

    @cached_property
    def id(self) -> str:
        return digest(self.failure, self.members[["image", "concept", *BOX]].to_csv(index=False))[:8]

    @property
    def unit(self) -> str:
        return "detection" if self.failure == "false detections" else TASKS[self.task].object

    @property
    def description(self) -> str:
        """It can follow "of" in a sentence. Names stand in backticks."""
        subject = f"`{self.concept}` {self.unit}" if self.concept else self.unit
        if self.trait:
            return f"{subject}s {self.trait.phrase}"
        if self.word:
            return f"one kind of {subject} (“{self.word}”)"
        if self.marks:
            return f"one kind of {subject} (typically ones {self.marks[0]})"
        return f"{subject}s that look like the one in `{PurePath(self.members['image'].iat[0]).name}`"

    @property
    def title(self) -> str:
        return self.description.replace("`", "")

    @property
    def errors(self) -> pd.DataFrame:
        """The members that fail, the most typical first and each group in turn."""
        failed = self.members[self.members["failed"]]
        return failed.iloc[in_turn(failed["group"].to_numpy())]

    @property
    def rows(self) -> list[int]:
        """Its samples, the errors first."""
        rows = pd.concat([self.errors["row"], self.members["row"]]).drop_duplicates()
        return rows[rows >= 0].tolist()

    @property
    def usual_confusion(self) -> tuple[str, int] | None:
        """The class that many of its errors are taken for, and their number."""
        counts = self.errors.groupby("taken_for")["group"].agg(["size", "nunique"]).nlargest(1, "size")
        for name, size, groups in counts.itertuples():
            if size >= USUAL_SHARE * len(self.errors) and groups >= USUAL_GROUPS:
                return name, size
        return None

    def query(self, folder: StudyFolder) -> SliceQuery:
        rows = self.members["row"].drop_duplicates()
        samples = [str(id) for id in folder.ids(rows[rows >= 0].head(IN_A_QUERY))]
        measure, sign = (self.trait.measure, self.trait.sign) if self.trait else (None, 1)
        return SliceQuery(self.title, samples, self.concept, measure, sign)

    def member_table(self, folder: StudyFolder) -> pd.DataFrame:
        """For people and scripts: with each sample's `id`, and without numbers that hold only here."""
        return self.members.assign(id=folder.ids(self.members["row"])).drop(columns=["group", "row"])


@dataclass(frozen=True)
class SmallObjects:
    limit: float  # a share of the image
    excess: Excess  # against the same concepts' larger objects
    all_errors: int  # on objects of any size
    rows: list[int]  # of the missed ones, the largest first


@dataclass(frozen=True)
class WeakSpots:
    spots: tuple[WeakSpot, ...]  # by the errors that they account for
    small_objects: SmallObjects | None
    notes: tuple[str, ...]

    def chosen(self, name: str | int) -> WeakSpot:
        """By its id, or by its place from 1."""
        known = {spot.id: spot for spot in self.spots} | {
            str(n): spot for n, spot in enumerate(self.spots, 1)
        }
        if not known:
            raise ConceptLensError(f"There is no slice {name}: the study has no weak spot.")
        if str(name) not in known:
            raise unknown("slice", str(name), known)
        return known[str(name)]

    def table(self) -> pd.DataFrame:
        """`rate`, `low`, `high` and `expected` are of the `held_out` objects."""
        columns = ["id", "title", "concept", "failure", "objects", "errors", "extra_errors", "held_out"]
        columns += ["rate", "low", "high", "expected", "p_value", "confused_with", "in_training", "rows"]
        lines = [
            [
                *(spot.id, spot.title, spot.concept, spot.failure),
                *(len(spot.members), len(spot.errors), spot.extra_errors, spot.held_out.objects),
                *(spot.held_out.rate, spot.held_out.low, spot.held_out.high, spot.held_out.expected),
                spot.p_value,
                spot.usual_confusion and spot.usual_confusion[0],
                spot.in_training and spot.in_training[0],
                spot.rows,
            ]
            for spot in self.spots
        ]
        return pd.DataFrame(lines, columns=columns)


def as_csv(members: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return members.replace(FORMULA, r"'\1", regex=True).to_csv(index=False).encode("utf-8-sig")
