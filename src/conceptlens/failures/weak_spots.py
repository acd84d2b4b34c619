"""A study's weak spots: the slices on which its model fails more than their concept and size predict."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath
from typing import Literal

import numpy as np
import pandas as pd

from conceptlens.analysis.export import FORMULA
from conceptlens.errors import ConceptLensError, unknown
from conceptlens.failures.evaluation import BOX, Task
from conceptlens.failures.slices import names
from conceptlens.failures.slices.cases import Cases
from conceptlens.failures.slices.excess import Excess
from conceptlens.failures.slices.finder import (
    FEWEST_ERRORS,
    FEWEST_GROUPS,
    ConfirmedSlice,
    find_slices,
    searchable,
)
from conceptlens.failures.slices.population import Population, of_detections, of_objects
from conceptlens.failures.slices.query import SliceQuery
from conceptlens.failures.slices.sizes import size_effect
from conceptlens.failures.slices.traits import SliceTrait
from conceptlens.failures.study import Judged
from conceptlens.failures.summary import clearest_first, sample_rows
from conceptlens.failures.wording import TASKS
from conceptlens.files import digest
from conceptlens.naming.encoder import as_encoder
from conceptlens.naming.vocabulary import load_words
from conceptlens.options.report import ResultOptions
from conceptlens.stats.significance import SEARCH
from conceptlens.store.folder import StudyFolder
from conceptlens.wording import counted

Failure = Literal["misses", "confusions", "false detections"]
MEMBER_COLUMNS = ["image", "concept", "annotation_id", *BOX, "failed", "taken_for", "score", "group", "row"]
NAMED = 5  # slices that get a word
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
        return failed.iloc[np.argsort(failed.groupby("group").cumcount().to_numpy(), kind="stable")]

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


def find_weak_spots(folder: StudyFolder, judged: Judged, seed: int) -> WeakSpots:
    objects = of_objects(folder, judged, seed)
    missed = objects.cases(objects.table["missed"])
    searches: list[tuple[Failure, Population, Cases, float]] = [("misses", objects, missed, SEARCH)]
    if not judged.evaluation.detections.empty:
        detections = of_detections(folder, judged, seed)
        searches = [
            ("misses", objects, missed, SEARCH / 2),
            ("confusions", objects, objects.cases(objects.table["taken_for"].notna()), SEARCH / 4),
            ("false detections", detections, detections.cases(detections.table["error"].notna()), SEARCH / 4),
        ]
    spots = [spot for search in searches for spot in _search(*search)]
    spots = [spot for spot in spots if not any(_repeats(spot, other) for other in spots)]
    spots.sort(key=lambda spot: -spot.extra_errors)
    notes = [
        note for failure, population, cases, _ in searches for note in _notes(failure, population, cases)
    ]
    return WeakSpots(tuple(spots), _small_objects(objects, missed), tuple(dict.fromkeys(notes)))


def with_words(folder: StudyFolder, found: WeakSpots, options: ResultOptions, seed: int) -> WeakSpots:
    """The same, with words for the first slices that no trait defines, or a note on why there are none."""
    most = min(NAMED, (options.get("crops") or 2 * names.CROPS * NAMED) // (2 * names.CROPS))
    wanted = [spot for spot in found.spots if spot.trait is None and spot.rows][:most]
    if not wanted:
        return found
    try:
        encoder = as_encoder(options.get("encoder"), options.get("device"))
        words, named = encoder.words(load_words(options.get("vocabulary"))), {}
        for spot in wanted:
            rows = spot.members.drop_duplicates("group")["row"].to_numpy()
            named[spot] = replace(
                spot, word=names.word_for(folder, rows, spot.compared_with, encoder, words, seed)
            )
    except ConceptLensError as error:
        return replace(found, notes=(*found.notes, f"Weak spots are named by their traits only. {error}"))
    return replace(found, spots=tuple(named.get(spot, spot) for spot in found.spots))


def _search(failure: Failure, population: Population, cases: Cases, alpha: float) -> Iterator[WeakSpot]:
    if searchable(cases):
        searched, (traits, _) = slice(population.searched), population.traits
        for found in find_slices(
            cases, population.points[searched], traits.iloc[searched], alpha, population.seed
        ):
            yield _described(failure, population, cases, found)


def _described(failure: Failure, population: Population, cases: Cases, found: ConfirmedSlice) -> WeakSpot:
    (values, traits), rule = population.traits, found.rule
    members = population.table.iloc[found.members].reindex(columns=MEMBER_COLUMNS)
    members = members.assign(
        failed=cases.failed[found.members], held_out=np.isin(found.members, found.unseen)
    )
    inside, others = names.matched(cases, found.members, population.seed)
    trait = None if rule.trait is None else traits[rule.trait]
    return WeakSpot(
        task=population.judged.evaluation.task,
        failure=failure,
        concept=members["concept"].iat[0] if members["concept"].nunique() == 1 else None,
        trait=trait,
        cut=trait.above(rule.threshold) if trait else None,
        marks=tuple(each for each in names.marked_traits(values, inside, others) if each != rule.trait)[:3],
        members=members,
        compared_with=population.table["row"].to_numpy()[others],
        held_out=found.held_out,
        p_value=found.p_value,
        extra_errors=found.extra_errors,
        share=len(members) / np.isin(cases.concepts, cases.concepts[found.members]).sum(),
        in_training=_in_training(population, found),
    )


def _in_training(population: Population, found: ConfirmedSlice) -> tuple[int, int] | None:
    training = slice(population.searched, None)
    concepts = population.concepts[training]
    if not len(concepts):
        return None
    alike = found.rule.members(concepts, population.points[training], population.traits[0].iloc[training])
    relevant = np.isin(concepts, population.concepts[found.members])
    return int(relevant[alike].sum()), int(relevant.sum())


def _repeats(spot: WeakSpot, other: WeakSpot) -> bool:
    """Every confusion is a miss too. A slice of misses already says what its objects are taken for."""
    is_pair = (spot.failure, other.failure) == ("confusions", "misses")
    return is_pair and spot.errors.index.isin(other.members.index).mean() > 0.5


def _small_objects(objects: Population, cases: Cases) -> SmallObjects | None:
    if (effect := size_effect(cases)) is None:
        return None
    missed = objects.table.iloc[effect.small[cases.failed[effect.small]]].sort_values("area", ascending=False)
    return SmallObjects(
        effect.limit, effect.excess, int(cases.failed.sum()), sample_rows(clearest_first(missed))
    )


def _notes(failure: Failure, population: Population, cases: Cases) -> Iterator[str]:
    if not cases.failed.any():
        return
    if not searchable(cases):
        yield (
            f"No slices of {failure} were sought. That takes {FEWEST_ERRORS} of them, as many right answers, "
            f"and {4 * FEWEST_GROUPS} independent groups of images."
        )
        return
    if population.searched < len(population.table):
        yield "Weak spots are sought outside the training split, and its objects are then counted in them."
    unread = population.looks.isna().all(axis=1).groupby(population.table["image"]).all().sum()
    if unread:
        yield f"Light and colour were not measured in {counted(unread, 'image')} that are gone or changed."
