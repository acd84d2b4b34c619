"""The analyses of a study that need only its LoCEs."""

from pathlib import Path

import numpy as np
import pandas as pd

from conceptlens.analysis import scores, tables
from conceptlens.analysis.clusters import Clusters, cluster, method_agreement
from conceptlens.analysis.hierarchy import PURE, SMALL
from conceptlens.analysis.metrics import overlap_matrix, pairwise_separation
from conceptlens.analysis.ranking import layer_ranking
from conceptlens.analysis.space import Concepts, Options, Space, Spaces
from conceptlens.analysis.tables import identified
from conceptlens.audit.twice import labelled_twice
from conceptlens.errors import ConceptLensError, unknown
from conceptlens.stats.indexing import centroids
from conceptlens.store.folder import StudyFolder

BREAKDOWNS = {
    "concept": scores.by_concept,
    "supercategory": scores.by_supercategory,
    "pair": scores.by_pair,
    "k": scores.curves,
}
OUTLIER_METHODS = ("distance", "likelihood")


def first(table: pd.DataFrame, top: int | None) -> pd.DataFrame:
    if top is not None and top < 0:
        raise ConceptLensError(f"`top` must be 0 or more, not {top}.")
    return table.iloc[:top]


class Inspection:
    """Everywhere, `layer=None` means the best layer, and a `row` is a position in `samples`."""

    def __init__(self, path: Path | str, options: Options) -> None:
        self.folder = StudyFolder(path)
        self.spaces = Spaces(self.folder, options)
        self.path, self.layers, self.concepts = self.folder.path, self.folder.layers, self.spaces.concepts

    @property
    def samples(self) -> pd.DataFrame:
        return self.folder.samples[["image", "image_id", "concept", "annotation_ids", "area", "box"]].copy()

    @property
    def best_layer(self) -> str:
        return self.spaces.best_layer

    def vectors(self, layer: str | None = None) -> np.ndarray:
        """The LoCEs, aligned with `samples`. A failed fit's are NaN."""
        space = self.spaces[layer]
        return space.spread(space.vectors)

    def metrics(self, by: str = "layer", layer: str | None = None) -> pd.DataFrame:
        """A line for each `layer`, or within one layer for each `concept`, `supercategory`, `pair` or `k`.

        A figure X comes with its 95% interval (X_low, X_high) and its control (X_control).
        """
        if by == "layer":
            table = layer_ranking(self.spaces)
            return table if layer is None else table[table["layer"] == self.spaces[layer].layer]
        if by not in BREAKDOWNS:
            raise unknown("breakdown", by, ["layer", *BREAKDOWNS])
        space = self.spaces[layer]
        table = BREAKDOWNS[by](space)
        k = {} if by in ("pair", "k") else {"k": self.spaces.k}
        return table.assign(layer=space.layer, **k, distance=self.spaces.distance)

    def overlap(self, layer: str | None = None) -> pd.DataFrame:
        """The share of a line's concept that is nearer to the column's than to its own (Eq. 18)."""
        space = self.spaces[layer]
        return self._matrix(space, overlap_matrix(space.pairs, space.labels))

    def separation(self, layer: str | None = None) -> pd.DataFrame:
        """Pairwise separation (Eq. 11)."""
        space = self.spaces[layer]
        return self._matrix(space, pairwise_separation(space.pairs, space.labels))

    def confused_pairs(self, concept: str, other: str, layer: str | None = None) -> pd.DataFrame:
        """The samples of `concept` that are nearer to one of `other` than to their own, clearest first."""
        table = tables.confused_pairs(
            self.spaces[layer], self.spaces.label(concept), self.spaces.label(other)
        )
        other_images = self.folder.samples["image"].array[table["other_row"].to_numpy()]
        return identified(self.folder, table.assign(other_image=other_images))

    def outliers(
        self,
        concept: str | None = None,
        layer: str | None = None,
        *,
        method: str = "distance",
        top: int | None = None,
    ) -> pd.DataFrame:
        """Most unusual for their concept first, by cumulative `distance` or by mixture `likelihood`."""
        if method not in OUTLIER_METHODS:
            raise unknown("method", method, OUTLIER_METHODS)
        space = self.spaces[layer]
        table = tables.outlier_table(space) if method == "distance" else tables.unlikely_table(space, concept)
        table = self._of(concept, table)
        return identified(
            self.folder, first(table, top).assign(layer=space.layer, distance=self.spaces.distance)
        )

    def suspects(
        self, concept: str | None = None, layer: str | None = None, *, top: int | None = None
    ) -> pd.DataFrame:
        """Samples, most suspect label first. `also_labelled` lists other concepts on the same region."""
        space, twice = self.spaces[layer], labelled_twice(self.folder)
        table = self._of(concept, tables.suspect_table(space))
        also: dict[int, set[str]] = {}
        for row, other in zip(
            [*twice["row"], *twice["other_row"]], [*twice["other"], *twice["concept"]], strict=True
        ):
            also.setdefault(row, set()).add(other)
        table = first(table, top)
        table = table.assign(
            also_labelled=[sorted(also.get(row, ())) for row in table["row"]], layer=space.layer
        )
        return identified(self.folder, table)

    def labelled_twice(self, concept: str | None = None) -> pd.DataFrame:
        """Pairs of annotations that mark one region as two concepts."""
        table = self._of(concept, labelled_twice(self.folder))
        return identified(self.folder, table).drop(columns="annotation_ids")

    def sub_concepts(self, concepts: Concepts = None, layer: str | None = None) -> pd.DataFrame:
        """The automatic cut of each concept that splits. `rows` lists the members, most typical first."""
        space = self.spaces[layer]
        found = tables.sub_concept_list(space, concepts)
        lines = [
            (s.concept, s.number, len(s.members), s.stability, s.p_value, s.members.tolist()) for s in found
        ]
        table = pd.DataFrame(lines, columns=["concept", "number", "samples", "stability", "p_value", "rows"])
        return table.assign(layer=space.layer)

    def clusters(
        self,
        concepts: Concepts = None,
        layer: str | None = None,
        *,
        method: str = "ward",
        count: int | None = None,
        height: float | None = None,
        pure: float = PURE,
        small: float = SMALL,
    ) -> Clusters:
        """Clusters these concepts, or all, by `ward`, `complete`, `mixture` or `nmf`.

        A tree is cut into `count` clusters or at `height`. With neither, one concept is cut automatically,
        and several by Algorithm 1, which stops at a purity of `pure` or a share of `small` of the samples.
        """
        return cluster(
            self.spaces.within(layer, concepts), method, count=count, height=height, pure=pure, small=small
        )

    def agreement(
        self, concepts: Concepts = None, layer: str | None = None, *, count: int | None = None
    ) -> pd.DataFrame:
        """How far the clustering methods agree with each other and with the labels."""
        space = self.spaces.within(layer, concepts)
        return method_agreement(space, count).assign(layer=space.layer)

    def gloces(self, layer: str | None = None) -> pd.DataFrame:
        """Each concept's mean LoCE, a line for each concept that has one."""
        space = self.spaces[layer]
        means = centroids(space.vectors, space.labels, len(self.concepts))
        return pd.DataFrame(means, pd.Index(self.concepts, name="concept"))[space.image_counts > 0]

    def sgloces(self, layer: str | None = None, *, mixed: bool = False) -> pd.DataFrame:
        """Each sub-concept's mean LoCE, indexed by concept and number.

        With `mixed`, the clusters are Algorithm 1's over all concepts, each under its commonest concept.
        """
        space = self.spaces[layer]
        if mixed:
            found = cluster(space)
            return pd.DataFrame(
                found.centroids, pd.MultiIndex.from_frame(found.table[["concept", "cluster"]])
            )
        means = {
            (self.concepts[label], number): mean
            for label, rows in enumerate(space.members)
            for number, mean in enumerate(centroids(space.vectors[rows], space.split(label).labels), 1)
        }
        return pd.DataFrame(
            list(means.values()), pd.MultiIndex.from_tuples(means, names=["concept", "number"])
        )

    def map(self, concepts: Concepts = None, layer: str | None = None) -> pd.DataFrame:
        """Each sample's `x` and `y` in a UMAP of these concepts, or of all."""
        space = self.spaces.within(layer, concepts)
        x, y = space.coordinates.T
        return identified(self.folder, pd.DataFrame({"row": space.rows, "x": x, "y": y}))

    def mixtures(self, concepts: Concepts = None, layer: str | None = None) -> pd.DataFrame:
        """The Gaussians on that map as 1σ ellipses: each concept's, and without a concept the joint ones."""
        return tables.ellipse_table(self.spaces.within(layer, concepts))

    def _of(self, concept: str | None, table: pd.DataFrame) -> pd.DataFrame:
        """The lines that name the concept."""
        if concept is None:
            return table
        return table[
            table.filter(["concept", "other"]).eq(self.concepts[self.spaces.label(concept)]).any(axis=1)
        ]

    def _matrix(self, space: Space, values: np.ndarray) -> pd.DataFrame:
        table = pd.DataFrame(
            values, pd.Index(self.concepts, name="concept"), pd.Index(self.concepts, name="other")
        )
        table.attrs = {"layer": space.layer, "distance": self.spaces.distance}
        return table
