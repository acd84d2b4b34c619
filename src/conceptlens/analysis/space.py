"""A study's LoCEs, layer by layer, with what is derived from them. Each thing is computed once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from conceptlens.analysis import metrics
from conceptlens.analysis.contact import touching
from conceptlens.analysis.distances import Bank, as_points, check_distance
from conceptlens.analysis.groups import Groups
from conceptlens.analysis.pairs import Pairs, all_pairs
from conceptlens.analysis.study_groups import adjacency, groups_of
from conceptlens.analysis.subconcepts import ConceptSplit, sub_concepts
from conceptlens.analysis.umap import place, umap
from conceptlens.data.text import clean_name
from conceptlens.errors import ConceptLensError, unknown
from conceptlens.files import digest
from conceptlens.loce.settings import FitSettings
from conceptlens.options.declare import Names, among
from conceptlens.progress import bar
from conceptlens.stats.indexing import members, stratified
from conceptlens.stats.significance import ENOUGH
from conceptlens.store.folder import StudyFolder

CACHE_VERSION = 2  # goes up whenever `Pairs` or the map would come out differently
NEIGHBOURS, MAX_K = 40, 200
SAMPLE = 4000  # LoCEs in a dendrogram or in the fit of a map; the others are assigned
ANCHORS = 7
SMALLEST_CELLS = 0.25  # that an object must cover to say something about a layer
LEVEL = 0.01  # of precision: layers that differ by less are equally good at telling concepts apart
SLOW = 10_000  # from this many LoCEs on, the pass over all pairs shows a bar

Concepts = Names


@dataclass(frozen=True)
class AnalysisSettings:
    """With `exclude_same_image`, a sample has no neighbours in its own image or in that image's group."""

    distance: str = "cosine"
    k: int = 5
    exclude_same_image: bool = True
    group_by: str | None = None  # by default the rule that the study remembers
    seed: int | None = None  # by default the study's

    def __post_init__(self) -> None:
        check_distance(self.distance)
        if not 1 <= self.k <= MAX_K:
            raise ConceptLensError(f"k must be from 1 to {MAX_K}, not {self.k}.")
        if self.seed is not None and self.seed < 0:
            raise ConceptLensError(f"The seed must be 0 or more, not {self.seed}.")


class Spaces:
    """`spaces[layer]` is a layer's `Space`, and `spaces[None]` is the best layer's."""

    def __init__(self, folder: StudyFolder, settings: AnalysisSettings | None = None) -> None:
        self.settings = settings = settings or AnalysisSettings()
        self.folder, self.distance, self.k = folder, settings.distance, settings.k
        self.seed: int = folder.manifest.settings["seed"] if settings.seed is None else settings.seed
        self.labels, names = pd.factorize(folder.samples["concept"], sort=True)
        self.concepts: list[str] = names.tolist()
        self.images = pd.factorize(folder.samples["image"])[0]
        self.exclude_same_image = settings.exclude_same_image
        self._spaces: dict[str, Space] = {}

    def __getitem__(self, layer: str | None) -> "Space":
        layer = self.best_layer if layer is None else layer
        if layer not in self._spaces:
            self._spaces[layer] = Space(self, layer, np.flatnonzero(self.usable(layer)))
        return self._spaces[layer]

    @cached_property
    def image_groups(self) -> Groups:
        """For the rows of `folder.images`."""
        return groups_of(self.folder, self.settings.group_by)

    @cached_property
    def image_numbers(self) -> np.ndarray:
        """Each sample's row in `folder.images`."""
        return self.folder.image_numbers(self.folder.samples["image"])

    @cached_property
    def groups(self) -> np.ndarray:
        """Each sample's group of images: the unit of every neighbour, interval, test and held-out split."""
        return self.image_groups.group[self.image_numbers]

    @cached_property
    def adjacent(self) -> csr_array | None:
        """The groups that may not be each other's neighbours, if there are any."""
        return adjacency(self.image_groups) if self.exclude_same_image else None

    def too_small(self, layer: str) -> np.ndarray:
        """The objects whose LoCE is mostly their surroundings', because a cell is so much larger."""
        shape = self.folder.shape(layer)
        cells = self.folder.samples["area"].to_numpy() * shape.height * shape.width
        return (cells < SMALLEST_CELLS) & FitSettings.stored(self.folder.manifest.settings).of_objects

    def usable(self, layer: str) -> np.ndarray:
        """The samples that can support a claim about the layer."""
        return self.folder.fits(layer).ok & ~self.too_small(layer)

    def within(self, layer: str | None, concepts: Concepts) -> "Space":
        """A layer as if the study had only these concepts."""
        space = self[layer]
        rows = space.rows[np.isin(space.labels, self.chosen(concepts))]
        return space if len(rows) == len(space) else Space(self, space.layer, rows)

    def chosen(self, concepts: Concepts) -> list[int]:
        """The labels of one concept, of several, or by default of all."""
        if concepts is None:
            return list(range(len(self.concepts)))
        names = [clean_name(each) for each in ([concepts] if isinstance(concepts, str) else concepts)]
        return sorted(map(self.label, set(among(names, self.concepts, "concept"))))

    def label(self, concept: str) -> int:
        concept = clean_name(concept)
        if concept not in self.concepts:
            raise unknown("concept", concept, self.concepts)
        return self.concepts.index(concept)

    def names(self, labels: np.ndarray) -> pd.Series:
        """The concepts of labels; -1 gives a missing value."""
        return pd.Series(pd.array(self.concepts, dtype="string").take(labels, allow_fill=True), dtype="str")

    @cached_property
    def touching(self) -> np.ndarray:
        return touching(self.folder)

    @cached_property
    def ranked(self) -> list[str]:
        """By precision@k, where a failed fit retrieves nothing. Those level with the top go by fit IoU."""
        layers = self.folder.layers
        if len(layers) == 1:
            return layers
        # A layer is not the better one for having only the large objects, which are easy.
        judged = ~np.any([self.too_small(layer) for layer in layers], axis=0)
        if judged.sum() < ENOUGH:
            judged[:] = True
        precision = {
            name: np.nan_to_num(self[name].spread(self[name].precision))[judged].mean() for name in layers
        }
        level = max(precision.values()) - LEVEL

        def quality(layer: str) -> tuple[float, float]:
            return round(min(precision[layer], level), 9), np.nansum(self.folder.fits(layer).iou[judged])

        return sorted(layers, key=quality, reverse=True)

    @property
    def best_layer(self) -> str:
        return self.ranked[0]


class Space:
    """The LoCEs of one layer that are usable. Its arrays are aligned with `rows`, and index into it."""

    def __init__(self, spaces: Spaces, layer: str, rows: np.ndarray) -> None:
        self.spaces, self.folder, self.layer, self.rows = spaces, spaces.folder, layer, rows
        self.labels, self.images, self.groups = spaces.labels[rows], spaces.images[rows], spaces.groups[rows]
        #: Samples with the same number here are never each other's neighbours.
        self.kept_apart = self.groups if spaces.exclude_same_image else rows
        self.members = members(self.labels, len(spaces.concepts))
        self._splits: dict[int, ConceptSplit] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def spread(self, values: np.ndarray, fill: float = np.nan) -> np.ndarray:
        """Aligns an array with all of the study's samples."""
        whole = np.full((len(self.spaces.labels), *values.shape[1:]), fill, np.result_type(values, fill))
        whole[self.rows] = values
        return whole

    def rows_of(self, positions: np.ndarray) -> np.ndarray:
        """The study's rows for positions in this space; -1 stays -1."""
        return np.append(self.rows, -1)[positions]

    @cached_property
    def vectors(self) -> np.ndarray:
        vectors = self.folder.fits(self.layer).vectors
        return vectors if len(vectors) == len(self) else vectors[self.rows]

    @property
    def iou(self) -> np.ndarray:
        return self.folder.fits(self.layer).iou[self.rows]

    @cached_property
    def points(self) -> np.ndarray:
        """The vectors as Euclidean methods take them: of unit length under the cosine distance."""
        return as_points(self.vectors, self.spaces.distance)

    @cached_property
    def bank(self) -> Bank:
        return Bank(self.vectors, self.spaces.distance)

    @cached_property
    def pairs(self) -> Pairs:
        k, spaces = max(NEIGHBOURS, self.spaces.k), self.spaces

        def compute() -> dict[str, np.ndarray]:
            with bar(f"Neighbours in {self.layer}", len(self) if len(self) >= SLOW else 0) as advance:
                found = all_pairs(
                    self.vectors,
                    self.labels,
                    k=k,
                    distance=spaces.distance,
                    groups=self.kept_apart,
                    adjacent=spaces.adjacent,
                    count=len(spaces.concepts),
                    advance=advance,
                )
            return vars(found)

        return Pairs(
            **self.folder.cached(
                "pairs",
                self.cache_key(k, digest(self.kept_apart.tobytes()), spaces.adjacent is None),
                compute,
            )
        )

    @cached_property
    def candidates(self) -> tuple[np.ndarray, np.ndarray]:
        return metrics.candidates(self.labels, self.kept_apart, self.spaces.adjacent)

    @cached_property
    def precision(self) -> np.ndarray:
        return metrics.precision(self.pairs.neighbours, self.labels, self.spaces.k)

    @cached_property
    def group_counts(self) -> np.ndarray:
        """For each concept, the groups of images that show it: its number of independent samples."""
        return np.array([len(np.unique(self.groups[rows])) for rows in self.members])

    @cached_property
    def touching(self) -> np.ndarray:
        pairs = self.spread(np.arange(len(self)), -1)[self.spaces.touching]
        return pairs[(pairs >= 0).all(1)]

    def split(self, label: int) -> ConceptSplit:
        """The automatic cut of one concept, aligned with `members[label]`."""
        if label not in self._splits:
            rows = self.members[label]
            self._splits[label] = sub_concepts(self.points[rows], self.spaces.seed, self.groups[rows])
        return self._splits[label]

    @cached_property
    def sampled(self) -> np.ndarray:
        return stratified(self.labels, SAMPLE, self.spaces.seed)

    @cached_property
    def anchors(self) -> np.ndarray:
        """For each LoCE, its nearest ones in `sampled`, as positions there. A sampled one has only itself."""
        anchors = np.empty((len(self), ANCHORS), np.int32)
        if len(self) > len(self.sampled):
            anchors[:] = Bank(self.vectors[self.sampled], self.spaces.distance).nearest(
                self.vectors, ANCHORS
            )[0]
        anchors[self.sampled] = np.arange(len(self.sampled))[:, None]
        return anchors

    @cached_property
    def coordinates(self) -> np.ndarray:
        def compute() -> dict[str, np.ndarray]:
            fitted = umap(self.vectors[self.sampled], self.spaces.distance, self.spaces.seed)
            return {"coordinates": place(fitted, self.anchors)}

        return self.folder.cached("map", self.cache_key(self.spaces.seed, SAMPLE), compute)["coordinates"]

    def cache_key(self, *parts: object) -> tuple[object, ...]:
        return CACHE_VERSION, self.layer, self.spaces.distance, digest(self.rows.tobytes()), *parts
