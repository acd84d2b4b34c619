"""Chooses the samples that a report shows. Every list is bounded, so a report's size is too."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest

import numpy as np
from pandas import DataFrame, Index

from conceptlens.analysis.results import LayerResults, Name, SubConcept
from conceptlens.audit.check import suspect_rows
from conceptlens.findings.results import Results
from conceptlens.report.errors import ShownErrors
from conceptlens.report.shortcuts import ShownShortcuts
from conceptlens.report.weak_spots import ShownWeakSpots
from conceptlens.stats.indexing import stratified

MAP_POINTS = 4000  # a study up to this size is in the report whole
LISTED = 100  # of a group's members, in a larger study
CONCEPTS = 100  # in the overlap matrix, with sub-concepts, and with outliers
CARDS = 48  # pictures behind a finding
SECTIONS = 20  # confusions
STRIP = 6  # pictures in a row
TYPICAL = 5  # examples of a concept. A suspect gets four that are not from its own image
NEIGHBOURS = 8
MIN_OUTLIER_SAMPLES = 6  # below it, the typical and the unusual samples would be the same

Rows = Sequence[int] | np.ndarray


@dataclass
class Outliers:
    concept: str
    samples: int
    typical: list[int]
    unusual: dict[int, float]  # row → score


class ShownInLayer:
    def __init__(self, layer: LayerResults) -> None:
        self.results = layer
        self.confusions = layer.confusions[:SECTIONS]
        self.splits = sorted(layer.splits.values(), key=lambda groups: groups[0].p_value)[:CONCEPTS]
        self.explained = {
            cause: dict(islice(each.items(), SECTIONS)) for cause, each in layer.explained_splits.items()
        }
        self.outliers = _outliers(layer.outliers)

    def strips(self) -> Iterator[list[int]]:
        """The rows of pictures in this layer's views."""
        for confusion in self.confusions:
            yield confusion.pairs[: STRIP // 2].ravel().tolist()
            yield crops(confusion.name)
        yield from map(examples, chain(*self.splits))
        yield from map(examples, self.results.explained)
        yield from ([*each.unusual, *each.typical] for each in self.outliers)

    def groups(self) -> Iterator[Rows]:
        """The sets of samples that a button opens."""
        closest = self.results.concepts.dropna(subset="closest_concept")
        yield from closest[["closest_row", "closest_other_row"]].to_numpy(int)
        yield from (confusion.rows for confusion in self.confusions)
        yield from (group.members for group in chain(*self.splits, self.results.explained))


class ShownSamples:
    def __init__(self, results: Results) -> None:
        self.results, samples = results, results.folder.samples
        self.whole = len(samples) <= MAP_POINTS
        self.layers = {name: ShownInLayer(layer) for name, layer in results.layers.items()}
        self.on_map = stratified(Index(results.concepts).get_indexer(samples["concept"]), MAP_POINTS, seed=0)
        self.errors = ShownErrors(results.judged) if results.judged else None
        self.error_groups = self.errors.groups() if self.errors else []
        self.weak_spots = ShownWeakSpots(results)
        self.shortcuts = ShownShortcuts()
        self.typical = _typical(results)
        disputed = results.label_check.model_errors
        rows = suspect_rows(results.folder, disputed)
        self.disputed = {int(row): each for row, each in zip(rows, disputed, strict=True) if row >= 0}

    def listed(self, rows: Rows, limit: int = LISTED) -> list[int]:
        """The part of a group that the report lists."""
        return np.asarray(rows, int)[: None if self.whole else limit].tolist()

    def by_need(self) -> list[int]:
        """Rows in the order in which they get a picture: what the findings point at comes first."""
        findings = [row for finding in self.results.findings for row in finding.rows[:STRIP]]
        spots = [row for spot in self.weak_spots.spots for row in spot.rows[: self.weak_spots.pictures]]
        errors = _in_turn(rows[:STRIP] for rows in self.error_groups)
        labels = [*chain(*self.typical.values()), *islice(self.disputed, 2 * STRIP)]
        best = _in_turn(self.layers[self.results.best_layer].strips())
        others = _in_turn(strip for layer in self.layers.values() for strip in layer.strips())
        behind = _in_turn(finding.rows[:CARDS] for finding in self.results.findings)
        near = self.results.best.neighbours[np.asarray(findings, int), :NEIGHBOURS]
        on_map = np.random.default_rng(0).permutation(self.on_map)
        rest = _in_turn(
            [behind, _in_turn(rows[:CARDS] for rows in self.error_groups), others, on_map, near[near >= 0]]
        )
        return list(dict.fromkeys(map(int, chain(findings, spots, errors, labels, best, rest))))

    def shown(self) -> np.ndarray:
        """Every row that the page names or plots."""
        groups: list[Rows] = [each.rows for each in self.results.findings]
        groups += self.error_groups
        groups += [spot.rows for spot in self.weak_spots.spots]
        groups += [group for layer in self.layers.values() for group in layer.groups()]
        groups.append(list(self.disputed))
        return np.unique(list(chain(self.by_need(), *map(self.listed, groups))))


def crops(name: Name | None) -> list[int]:
    return list(name.crops[:STRIP]) if name else []


def examples(group: SubConcept) -> list[int]:
    """The crops that gave a sub-concept its name, or else its most typical members."""
    return crops(group.name) or group.members[:STRIP].tolist()


def _typical(results: Results) -> dict[str, list[int]]:
    """For the concepts that the first suspects name: large, typical samples from different images."""
    suspects, samples = results.label_check.items, results.folder.samples
    named = dict.fromkeys(name for each in suspects for name in (each.concept, each.suggested) if name)
    doubted = suspect_rows(
        results.folder, [each for each in suspects if each.likely and each.action != "repaint"]
    )
    table = results.best.outliers  # the most unusual first
    table = table[~table["row"].isin(doubted)]
    table = table.assign(image=samples["image"].to_numpy()[table["row"]])
    table = table.drop_duplicates(["concept", "image"], keep="last")
    rows = table.groupby("concept", observed=True)["row"].agg(list)
    areas, typical = samples["area"].to_numpy(), {}
    for concept in islice(filter(rows.__contains__, named), 2 * CONCEPTS):
        candidates = rows[concept][::-1][: max(TYPICAL, min(len(rows[concept]) // 3, 4 * TYPICAL))]
        typical[concept] = [int(row) for row in sorted(candidates, key=lambda row: -areas[row])[:TYPICAL]]
    return typical


def _in_turn(lists: Iterable[Rows]) -> list[int]:
    return list(dict.fromkeys(row for turn in zip_longest(*lists) for row in turn if row is not None))


def _outliers(table: DataFrame) -> list[Outliers]:
    found = []
    for concept, lines in table.groupby("concept", observed=True):
        if len(lines) >= MIN_OUTLIER_SAMPLES:
            first = lines.head(min(STRIP, len(lines) // 2))
            unusual = dict(zip(first["row"].tolist(), first["score"].tolist(), strict=True))
            found.append(Outliers(str(concept), len(lines), lines["row"].iloc[:-4:-1].tolist(), unusual))
    return sorted(found, key=lambda each: -each.samples)[:CONCEPTS]
