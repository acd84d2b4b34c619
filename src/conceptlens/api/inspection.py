"""The analyses of a study that need only its LoCEs."""

import numpy as np
import pandas as pd

from conceptlens.analysis import scores, tables
from conceptlens.analysis.clusters import Clusters, cluster, method_agreement
from conceptlens.analysis.context import context_scores
from conceptlens.analysis.hierarchy import PURE, SMALL
from conceptlens.analysis.metrics import overlap_matrix, pairwise_separation
from conceptlens.analysis.ranking import layer_ranking
from conceptlens.analysis.space import Concepts, Space
from conceptlens.analysis.splits import sub_concept_list
from conceptlens.analysis.tables import identified
from conceptlens.api.base import StudyBase, first
from conceptlens.api.public import public
from conceptlens.concepts.centroids import Centroids, gloces, sgloces
from conceptlens.errors import unknown

BREAKDOWNS = {
    "concept": scores.by_concept,
    "supercategory": scores.by_supercategory,
    "pair": scores.by_pair,
    "k": scores.curves,
}
OUTLIER_METHODS = ("distance", "likelihood")


class Inspection(StudyBase):
    @property
    def samples(self) -> pd.DataFrame:
        """A line for each sample. Its `id` stays the same when the study is fitted again."""
        columns = ["image", "image_id", "concept", "annotation_ids", "area", "box"]
        return self.folder.samples[columns].assign(id=self.folder.samples["id"])

    @property
    def images(self) -> pd.DataFrame:
        """A line for each image, with its `group`: copies and neighbouring frames share one."""
        return self.folder.images[["image", "image_id", "split"]].assign(group=self.spaces.image_groups.group)

    @property
    def best_layer(self) -> str:
        return self.spaces.best_layer

    @public
    def vectors(self, layer: str | None = None) -> np.ndarray:
        """The LoCEs, aligned with `samples`. A failed fit's are NaN."""
        fits = self.folder.fits(self.spaces[layer].layer)
        return np.where(fits.ok[:, None], fits.vectors, np.nan)

    @public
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

    @public
    def overlap(self, layer: str | None = None) -> pd.DataFrame:
        """The share of a line's concept that is nearer to the column's than to its own (Eq. 18)."""
        space = self.spaces[layer]
        return self._matrix(space, overlap_matrix(space.pairs, space.labels))

    @public
    def separation(self, layer: str | None = None) -> pd.DataFrame:
        """Pairwise separation (Eq. 11)."""
        space = self.spaces[layer]
        return self._matrix(space, pairwise_separation(space.pairs, space.labels))

    @public
    def confused_pairs(self, concept: str, other: str, layer: str | None = None) -> pd.DataFrame:
        """The samples of `concept` that are nearer to one of `other` than to their own, clearest first."""
        table = tables.confused_pairs(
            self.spaces[layer], self.spaces.label(concept), self.spaces.label(other)
        )
        other_images = self.folder.samples["image"].array[table["other_row"].to_numpy()]
        return identified(self.folder, table.assign(other_image=other_images))

    @public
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

    @public
    def sub_concepts(self, concepts: Concepts = None, layer: str | None = None) -> pd.DataFrame:
        """The parts of each concept that splits. `rows` lists the members, typical ones first.

        `cause` says why a split is no news: sequence, image shape, size, position, grid or slight.
        """
        space = self.spaces[layer]
        lines = [
            (s.concept, s.number, len(s.members), s.stability, s.p_value, s.cause, s.members.tolist())
            for s in sub_concept_list(space, concepts)
        ]
        columns = ["concept", "number", "samples", "stability", "p_value", "cause", "rows"]
        return pd.DataFrame(lines, columns=columns).assign(layer=space.layer)

    @public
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

    @public
    def agreement(
        self, concepts: Concepts = None, layer: str | None = None, *, count: int | None = None
    ) -> pd.DataFrame:
        """How far the clustering methods agree with each other and with the labels."""
        space = self.spaces.within(layer, concepts)
        return method_agreement(space, count).assign(layer=space.layer)

    @public
    def gloces(self, layer: str | None = None) -> Centroids:
        """Each concept's mean LoCE, as concept vectors for `describe` and `segment`."""
        return gloces(self.spaces[layer])

    @public
    def sgloces(self, layer: str | None = None, *, mixed: bool = False) -> Centroids:
        """Each sub-concept's mean LoCE, as concept vectors.

        With `mixed`, the clusters are Algorithm 1's over all concepts, each under its commonest concept.
        """
        return sgloces(self.spaces[layer], mixed)

    @public
    def map(self, concepts: Concepts = None, layer: str | None = None) -> pd.DataFrame:
        """Each sample's `x` and `y` in a UMAP of these concepts, or of all."""
        space = self.spaces.within(layer, concepts)
        x, y = space.coordinates.T
        return identified(self.folder, pd.DataFrame({"row": space.rows, "x": x, "y": y}))

    @public
    def mixtures(self, concepts: Concepts = None, layer: str | None = None) -> pd.DataFrame:
        """The Gaussians on that map as 1σ ellipses: each concept's, and without a concept the joint ones."""
        return tables.ellipse_table(self.spaces.within(layer, concepts))

    @public
    def context(self, layer: str | None = None) -> pd.DataFrame:
        """In a context-free study: how much the model leans on each concept's surroundings."""
        return context_scores(self.spaces, self.spaces[layer].layer)

    def _matrix(self, space: Space, values: np.ndarray) -> pd.DataFrame:
        table = pd.DataFrame(
            values, pd.Index(self.concepts, name="concept"), pd.Index(self.concepts, name="other")
        )
        table.attrs = {"layer": space.layer, "distance": self.spaces.distance}
        return table
