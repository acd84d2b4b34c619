"""The means of a study's LoCEs as concept vectors: GloCEs for concepts, and SGloCEs for sub-concepts."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from conceptlens.analysis.clusters import cluster
from conceptlens.analysis.space import Space
from conceptlens.analysis.splits import sub_concept_numbers
from conceptlens.concepts.vectors import ConceptVectors
from conceptlens.stats.indexing import centroids, members


@dataclass(frozen=True, eq=False)
class Centroids(ConceptVectors):
    # The same means in the space of the LoCEs, for distances to `Study.vectors`. For the recipe `ridge`, that
    # space is whitened, so these do not apply to a layer's activations.
    means: pd.DataFrame = field(repr=False)


def gloces(space: Space) -> Centroids:
    present = [label for label, rows in enumerate(space.members) if len(rows)]
    names = [space.spaces.concepts[label] for label in present]
    return _means(space, [space.members[label] for label in present], pd.Index(names, name="concept"), names)


def sgloces(space: Space, mixed: bool = False) -> Centroids:
    """With `mixed`, the clusters are Algorithm 1's over all concepts, each under its commonest concept."""
    if mixed:
        found = cluster(space)
        parts, index = members(found.labels), pd.MultiIndex.from_frame(found.table[["concept", "cluster"]])
    else:
        numbers = sub_concept_numbers(space)
        numbered = {
            (concept, number): rows[part]
            for concept, rows in zip(space.spaces.concepts, space.members, strict=True)
            for number, part in enumerate(members(numbers[rows]), 1)
        }
        parts = list(numbered.values())
        index = pd.MultiIndex.from_tuples(numbered, names=["concept", "number"])
    return _means(space, parts, index, [f"{concept} {number}" for concept, number in index])


def _means(space: Space, parts: list[np.ndarray], index: pd.Index, names: list[str]) -> Centroids:
    """`parts` are positions in the space."""
    fits = space.folder.fits(space.layer)
    rows = space.rows[np.concatenate([np.empty(0, int), *parts])]
    owners = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    return Centroids(
        layer=space.layer,
        filters=centroids(fits.filters[rows], owners),
        biases=centroids(fits.bias[rows, None], owners)[:, 0],
        names=names,
        model=space.folder.manifest.model,
        means=pd.DataFrame(centroids(fits.vectors[rows], owners), index),
    )
