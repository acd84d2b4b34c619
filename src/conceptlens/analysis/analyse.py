"""Runs every analysis of a study that needs only its LoCEs."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from types import MappingProxyType

import numpy as np

from conceptlens.analysis import metrics, scores, tables
from conceptlens.analysis.clusters import Clusters, adaptive_clusters
from conceptlens.analysis.look_alikes import confusions
from conceptlens.analysis.ranking import layer_ranking
from conceptlens.analysis.results import Analysis, LayerResults
from conceptlens.analysis.space import Space, Spaces
from conceptlens.analysis.splits import sub_concept_list
from conceptlens.progress import track
from conceptlens.stats.significance import ENOUGH
from conceptlens.wording import counted, listing

NEIGHBOURS = 10


def analyse(spaces: Spaces) -> Analysis:
    clusters, layers = {}, {}
    for layer in track(spaces.folder.layers, "Analysing layers"):
        clusters[layer] = adaptive_clusters(spaces[layer])
        layers[layer] = _layer(spaces[layer], clusters[layer])
    return Analysis(
        concepts=spaces.concepts,
        distance=spaces.distance,
        k=spaces.k,
        layers=MappingProxyType(layers),
        ranking=layer_ranking(spaces, clusters),
        best_layer=spaces.best_layer,
        notes=tuple(notes(spaces)),
        groups=spaces.groups,
        image_groups=spaces.image_groups,
    )


def _layer(space: Space, clusters: Clusters | None) -> LayerResults:
    pairs, concepts = space.pairs, scores.by_concept(space)
    found = sub_concept_list(space)
    news = [part for part in found if part.cause is None]
    counts = Counter(part.concept for part in news)
    concepts["sub_concepts"] = [counts.get(concept, 1) for concept in concepts["concept"]]
    return LayerResults(
        layer=space.layer,
        usable=space.spaces.usable(space.layer),
        **scores.overall(space),
        purity=clusters.purity if clusters else scores.UNDEFINED,
        separation=scores.mean(concepts["separation"].to_numpy()),
        learned=scores.learned(space),
        concepts=concepts,
        supercategories=scores.by_supercategory(space),
        curves=scores.curves(space),
        coordinates=space.spread(space.coordinates),
        find_ellipses=partial(tables.ellipse_table, space),
        neighbours=space.spread(space.rows_of(pairs.neighbours[:, :NEIGHBOURS]), -1),
        neighbour_distances=space.spread(pairs.neighbour_distances[:, :NEIGHBOURS]),
        overlap_matrix=metrics.overlap_matrix(pairs, space.labels),
        overlap_control=scores.overlap_control(space),
        separation_matrix=metrics.pairwise_separation(pairs, space.labels),
        confused_pairs=tables.clearest_pair_table(space),
        confusions=confusions(space),
        dendrogram=clusters.dendrogram if clusters else None,
        sub_concepts=news,
        explained=[part for part in found if part.cause is not None],
        outliers=tables.outlier_table(space),
    )


def notes(spaces: Spaces, only: str | None = None) -> Iterator[str]:
    """What is left out or sampled, and what cannot be computed, in all layers or in one."""
    yield spaces.image_groups.summary
    for layer in [only] if only else spaces.folder.layers:
        fits, small = spaces.folder.fits(layer), spaces.too_small(layer)
        if small.any():
            yield (
                f"In `{layer}`, {small.sum():,} of {counted(len(small), 'object')} cover less than a "
                "quarter of a cell. They stay in the study, and are left out of that layer's figures."
            )
        if (failed := ~fits.ok & ~small).any():
            kinds = zip(*np.unique(fits.status[failed], return_counts=True), strict=True)
            yield (
                f"In `{layer}`, {failed.sum():,} of {counted(len(failed), 'fit')} failed "
                f"({', '.join(f'{kind}: {count:,}' for kind, count in kinds)}). "
                "They count in the fit IoU and are left out of everything else."
            )
    best = spaces[only]
    if len(best.sampled) < len(best):
        yield (
            f"The map, the dendrogram and purity come from a seeded stratified sample of "
            f"{len(best.sampled):,} LoCEs, and the others are placed by their nearest sampled ones. "
            "Neighbours, overlap, separation and outliers are exact."
        )
    if not spaces.exclude_same_image:
        yield "Samples of one image or group may be neighbours here, which flatters the layers."
    if len(spaces.concepts) == 1:
        yield (
            "With one concept there is nothing to tell apart: overlap, separation and suspect labels "
            "cannot be computed, and precision and purity are 1 by definition."
        )
    concepts, sizes = np.array(spaces.concepts), np.bincount(best.labels, minlength=len(spaces.concepts))
    if lone := concepts[sizes < 2].tolist():
        yield (
            "Overlap, separation, outliers and suspect labels cannot be computed below two usable samples: "
            f"{listing(lone, 8)}."
        )
    if few := concepts[(sizes >= 2) & (best.group_counts < ENOUGH)].tolist():
        yield (
            f"Concepts in fewer than {ENOUGH} independent images are too rare for a finding about a layer: "
            + f"{listing(few, 8)}."
        )
