"""A study's weak spots: the slices on which its model fails more than their concept and size predict."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from conceptlens.errors import ConceptLensError
from conceptlens.failures.slices import names
from conceptlens.failures.slices.cases import Cases
from conceptlens.failures.slices.finder import (
    FEWEST_ERRORS,
    FEWEST_GROUPS,
    ConfirmedSlice,
    find_slices,
    searchable,
)
from conceptlens.failures.slices.population import Population, of_detections, of_objects
from conceptlens.failures.slices.results import MEMBER_COLUMNS, Failure, SmallObjects, WeakSpot, WeakSpots
from conceptlens.failures.slices.sizes import size_effect
from conceptlens.failures.study import Judged
from conceptlens.failures.summary import clearest_first, sample_rows
from conceptlens.naming.encoder import as_encoder
from conceptlens.naming.vocabulary import load_words
from conceptlens.options.report import ResultOptions
from conceptlens.stats.significance import SEARCH
from conceptlens.store.folder import StudyFolder
from conceptlens.wording import counted

NAMED = 5  # slices that get a word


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
