"""What stands out in a layer: outliers, confused pairs and the map's mixtures."""

import numpy as np
import pandas as pd

from conceptlens.analysis.distances import Bank
from conceptlens.analysis.ellipses import best_mixture
from conceptlens.analysis.outliers import distance_scores, log_likelihoods
from conceptlens.analysis.space import Concepts, Space
from conceptlens.stats.indexing import members
from conceptlens.store.folder import StudyFolder

PER_CONCEPT = 5  # Gaussians on the map
ELLIPSE = ["concept", "component", "weight", "x", "y", "major", "minor", "angle"]


def identified(folder: StudyFolder, table: pd.DataFrame) -> pd.DataFrame:
    """Adds the image, concept, annotation ids and id of the sample that each line's `row` names."""
    samples = folder.samples[["image", "concept", "annotation_ids"]].iloc[table["row"]].reset_index(drop=True)
    rest = table.drop(columns=["row", "concept"], errors="ignore").reset_index(drop=True)
    parts = [samples[["image", "concept"]], rest, samples["annotation_ids"].map(np.ndarray.tolist)]
    return pd.concat(parts, axis=1).assign(id=folder.ids(table["row"]), row=table["row"].to_numpy())


def ranked(space: Space, **columns: object) -> pd.DataFrame:
    """A line for each sample that has a `score`, highest first."""
    table = pd.DataFrame({"row": space.rows, "concept": space.spaces.names(space.labels), **columns})
    return table.dropna(subset="score").sort_values(
        "score", ascending=False, kind="stable", ignore_index=True
    )


def outlier_table(space: Space) -> pd.DataFrame:
    cumulative = space.pairs.cumulative
    return ranked(space, score=distance_scores(cumulative, space.labels), cumulative_distance=cumulative)


def unlikely_table(space: Space, concepts: Concepts = None) -> pd.DataFrame:
    """Outliers under a mixture over each concept's sub-concepts. The score is the drop from the median."""
    score, likelihoods = np.full((2, len(space)), np.nan)
    for label in _chosen(space, concepts):
        rows = space.members[label]
        likelihoods[rows] = log_likelihoods(space.points[rows], space.split(label).labels)
        score[rows] = np.median(likelihoods[rows]) - likelihoods[rows]
    return ranked(space, score=score, log_likelihood=likelihoods)


def _chosen(space: Space, concepts: Concepts) -> list[int]:
    return [label for label in space.spaces.chosen(concepts) if len(space.members[label])]


def _pair_table(space: Space, pairs: np.ndarray, distances: np.ndarray) -> pd.DataFrame:
    own, other = pairs.T
    return pd.DataFrame(
        {
            "concept": space.spaces.names(space.labels[own]),
            "other": space.spaces.names(space.labels[other]),
            "row": space.rows[own],
            "other_row": space.rows[other],
            "distance": distances,
            "own_distance": space.pairs.own_distance[own],
        }
    )


def clearest_pair_table(space: Space) -> pd.DataFrame:
    """The clearest few pairs behind every cell of the overlap matrix."""
    return _pair_table(space, space.pairs.clearest_pairs, space.pairs.clearest_distances)


def confused_pairs(space: Space, label: int, other: int) -> pd.DataFrame:
    """Every pair behind one cell of the overlap matrix, clearest first."""
    rows, others = space.members[label], space.members[other]
    groups = space.kept_apart[rows], space.kept_apart[others]
    found, distances = Bank(space.vectors[others], space.spaces.distance).nearest(
        space.vectors[rows], 1, groups, space.spaces.adjacent
    )
    margins = distances[:, 0] - space.pairs.own_distance[rows]
    # The pass over all pairs has decided how many there are; this product may round a tie the other way.
    order = np.argsort(margins, kind="stable")[: space.pairs.intruded[label, other]]
    return _pair_table(space, np.column_stack([rows[order], others[found[order, 0]]]), distances[order, 0])


def ellipse_table(space: Space) -> pd.DataFrame:
    """A mixture for each concept of three samples or more, and one for all samples whatever their labels."""

    def compute() -> dict[str, np.ndarray]:
        points, labels = space.coordinates[space.sampled], space.labels[space.sampled]
        parts = [(label, points[rows], PER_CONCEPT) for label, rows in enumerate(members(labels))]
        parts.append((-1, points, 2 * len(np.unique(labels))))
        lines = [
            (label, *line)
            for label, part, most in parts
            if len(part) >= 3
            for line in zip(*best_mixture(part, most).ellipses().values(), strict=True)
        ]
        return {"lines": np.reshape(lines, (-1, len(ELLIPSE)))}

    lines = space.folder.cached("ellipses", space.cache_key(space.spaces.seed), compute)["lines"]
    table = pd.DataFrame(lines, columns=ELLIPSE).astype({"component": int})
    return table.assign(concept=space.spaces.names(lines[:, 0].astype(int)))
