"""What the analysis of a study's layers finds, as immutable values.

A *row* is a position in the study's table of samples, which has n rows. Arrays of length n are aligned with
it, and hold NaN or -1 for a sample whose fit failed in that layer. Concept matrices are K × K in the order of
`Analysis.concepts`. NaN means "cannot be computed", and `Analysis.notes` says why.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from operator import attrgetter

import numpy as np
from pandas import DataFrame

from conceptlens.analysis.groups import Groups
from conceptlens.stats.intervals import Estimate


@dataclass(frozen=True)
class Name:
    """What a set of samples has in common, against a background of others."""

    text: str | None  # the label to show: a word, or a trait where that explains more; None if unreliable
    words: list[tuple[str, float]] = field(default_factory=list)  # with their scores, best first
    crops: list[int] = field(default_factory=list)  # the rows whose mask boxes are the evidence, best first
    traits: list[str] = field(default_factory=list)  # measured, as "small: 0.4% of the image against 6%"
    reliable: bool = False  # whether `words` set the samples apart better than chance


@dataclass(frozen=True)
class SubConcept:
    """One cluster of a concept that splits. A concept that does not split has none."""

    concept: str
    number: int  # from 1, largest first
    members: np.ndarray  # rows: the most typical of each group of images, then the second ones, and so on
    stability: float  # mean Jaccard index with its counterpart after resampling
    p_value: float  # of the concept's split, against one Gaussian with the same covariance
    name: Name | None = None
    cause: str | None = None  # what explains the split, if it is no news: a key of `nuisance.CAUSES`

    @property
    def title(self) -> str:
        """`car: distant`, or `car: part 2` without a name."""
        return f"{self.concept}: {(self.name and self.name.text) or f'part {self.number}'}"


@dataclass(frozen=True)
class Confusion:
    """Two concepts that a layer mixes, and that lie nearer to each other than to the rest."""

    concepts: tuple[str, str]  # the one that is overlapped more comes first
    overlap: Estimate  # of the first by the second; the control is shuffled labels
    reverse: Estimate  # of the second by the first
    pairs: np.ndarray  # m × 2 rows: a sample and its nearer neighbour of the other concept, clearest first
    name: Name | None = None  # what the confused samples have in common

    @property
    def rows(self) -> list[int]:
        """The samples of `pairs`, each once, in order."""
        return list(dict.fromkeys(self.pairs.ravel().tolist()))


@dataclass(frozen=True)
class Dendrogram:
    """Ward's tree over `rows`, which are a stratified sample in a large study, cut by Algorithm 1."""

    rows: np.ndarray  # leaf i is the sample rows[i]
    linkage: np.ndarray  # SciPy's form: merge j joins two nodes into node len(rows) + j
    selected: list[int]  # the node of each cluster, from left to right
    clusters: np.ndarray  # n: an index into `selected`; a sample that is no leaf follows its nearest leaf


@dataclass(frozen=True)
class LayerResults:
    layer: str
    usable: np.ndarray  # n, bool: whether the fit succeeded, and the object is not too small

    iou: Estimate  # mean fit IoU, failures included; control: a fit to another image's mask
    precision: Estimate  # precision@k; control: chance
    average_precision: Estimate  # AP@k; control: chance
    purity: Estimate  # of the dendrogram's clusters; control: shuffled labels
    overlap: Estimate  # share of samples nearer to another concept than to their own; control: shuffled
    separation: float  # the concepts' mean absolute separation
    learned: bool  # whether precision is well above chance, beyond doubt

    # One line for each concept. Columns: concept, supercategory, samples, failed, too_small; for each of
    # iou, precision, average_precision and overlap: X, X_low, X_high, X_control; separation, closest_concept,
    # closest_row and closest_other_row (the pair that separation hinges on), confused_with (the concept that
    # its overlapped samples most often lie nearest to), images, groups, sub_concepts.
    concepts: DataFrame
    # The same by supercategory, up to separation. Empty where the labels have no supercategories.
    supercategories: DataFrame
    # Columns: k, then X, X_low, X_high, X_control for precision and average_precision.
    curves: DataFrame

    coordinates: np.ndarray  # n × 2: the UMAP map
    # The 1σ ellipses of Gaussian mixtures on the map. Columns: concept (missing for the joint mixture),
    # component, weight, x, y, major and minor (half axes), angle (of the major axis, degrees anticlockwise).
    # They are fitted when `ellipses` is first read, since only the map needs them.
    find_ellipses: Callable[[], DataFrame]
    neighbours: np.ndarray  # n × 10 rows, nearest first, padded with -1
    neighbour_distances: np.ndarray  # n × 10

    overlap_matrix: np.ndarray  # [i, j]: share of concept i that is nearer to concept j than to its own
    overlap_control: np.ndarray  # the same under shuffled labels
    separation_matrix: np.ndarray  # pairwise separation
    # The clearest few pairs behind each non-zero cell of `overlap_matrix`, clearest first within a cell.
    # Columns: concept, other, row, other_row, distance, own_distance (from `row` to its own concept).
    confused_pairs: DataFrame
    confusions: list[Confusion]  # the pairs of concepts that are confused beyond doubt, worst first

    dendrogram: Dendrogram | None  # None below two usable samples
    sub_concepts: list[SubConcept]  # those that are news, by concept and then by number
    explained: list[SubConcept]  # those that have a `cause`, in the same order

    # Every sample with a score, most unusual for its concept first. Columns: row, concept, score (the robust
    # z-score of cumulative_distance within the concept), cumulative_distance.
    outliers: DataFrame

    @cached_property
    def ellipses(self) -> DataFrame:
        return self.find_ellipses()

    @property
    def splits(self) -> dict[str, list[SubConcept]]:
        """The sub-concepts of each concept that has some."""
        return _by_concept(self.sub_concepts)

    @property
    def explained_splits(self) -> dict[str, dict[str, list[SubConcept]]]:
        """The same for the splits that are no news, by their cause."""
        causes = dict.fromkeys(part.cause for part in self.explained if part.cause)
        return {
            cause: _by_concept(part for part in self.explained if part.cause == cause) for cause in causes
        }


def _by_concept(parts: Iterable[SubConcept]) -> dict[str, list[SubConcept]]:
    return {concept: list(own) for concept, own in groupby(parts, attrgetter("concept"))}


@dataclass(frozen=True)
class Analysis:
    concepts: list[str]  # sorted
    distance: str  # "cosine" or "euclidean"
    k: int  # of precision@k and AP@k
    layers: Mapping[str, LayerResults]  # in the study's order
    # One line for each layer, in the study's order. Columns: layer, rank (1 is best), samples, failed,
    # too_small, then X, X_low, X_high, X_control for iou, precision, average_precision, purity and overlap;
    # clusters, separation, worse_than (an earlier layer that is clearly better, or missing), k, distance.
    ranking: DataFrame
    best_layer: str
    notes: tuple[str, ...]  # what was skipped or sampled, or cannot be computed
    groups: np.ndarray  # n: each sample's group of images
    image_groups: Groups  # for the rows of the study's table of images
    names_missing: str | None = None  # why nothing has a name

    @property
    def best(self) -> LayerResults:
        return self.layers[self.best_layer]
