"""The data that the report's scripts draw from. `static/study/data.js` reads it."""

import json
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from conceptlens.analysis.hierarchy import Tree
from conceptlens.analysis.results import Dendrogram, LayerResults
from conceptlens.audit.check import suspect_rows
from conceptlens.findings.results import Results
from conceptlens.report.explanations import explained_errors
from conceptlens.report.palette import COLOURS, GREY
from conceptlens.report.pictures import Pictures, projections
from conceptlens.report.privacy import file_name
from conceptlens.report.review import Review
from conceptlens.report.selection import CONCEPTS, NEIGHBOURS, ShownSamples
from conceptlens.store.folder import StudyFolder

TOO_SMALL = "too small for this layer"
PAIRS = 6000  # behind a layer's overlap matrix

Json = dict[str, Any]


def payload(folder: StudyFolder, evidence: ShownSamples, pictures: Pictures, review: Review) -> Json:
    results = evidence.results
    concepts = pd.Index(results.concepts, dtype=object)
    core = np.union1d(evidence.on_map, list(pictures.samples)).astype(int)  # these come with their neighbours
    layers = [_charts(layer, concepts, evidence.on_map, core) for layer in results.layers.values()]
    rows = np.unique(np.fromiter(chain(evidence.shown(), *map(_rows, layers)), int))
    samples = folder.samples.iloc[rows]
    for charts, layer in zip(layers, results.layers.values(), strict=True):
        charts.update(_fits(results, layer, rows))
        charts["projections"] = projections(folder, layer.layer, list(pictures.samples))
    return {
        "concepts": results.concepts,
        "counts": folder.samples["concept"].value_counts().reindex(concepts).tolist(),
        "colours": COLOURS,
        "grey": GREY,
        "distance": results.distance,
        "whole": evidence.whole,
        "best": list(results.layers).index(results.best_layer),
        "layers": layers,
        "samples": {
            "row": rows.tolist(),
            "image": [file_name(name) for name in samples["image"]],
            "concept": concepts.get_indexer(samples["concept"]).tolist(),
            "ids": [json.dumps(ids.tolist(), ensure_ascii=False) for ids in samples["annotation_ids"]],
            "area": _numbers(samples["area"], 6),
        },
        "errors": evidence.errors and evidence.errors.payload(rows, list(pictures.samples)),
        "suggestions": _suggestions(results, rows),
        "review": review.payload,
        "explained": explained_errors(results, pictures.samples),
        "scenes": pictures.scenes,
        "pictures": [{"row": row, **record} for row, record in pictures.samples.items()],
    }


def _suggestions(results: Results, rows: np.ndarray) -> dict[int, list[Any]]:
    """For those of `rows` that look like another concept: which, the score, and whether it is likely."""
    suspects = [each for each in results.label_check.select("class") if each.action == "relabel"]
    pairs, shown = zip(suspect_rows(results.folder, suspects), suspects, strict=True), set(rows.tolist())
    return {
        int(row): [each.suggested, round(each.score, 3), each.likely] for row, each in pairs if row in shown
    }


def _matrix_order(layer: LayerResults, concepts: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    """The most confused concepts, twice: with confused ones side by side, and worst first."""
    overlap = np.nan_to_num(layer.overlap_matrix)
    np.fill_diagonal(overlap, 0)
    counts = layer.concepts.set_index("concept")["samples"].reindex(concepts).to_numpy()
    sure = concepts.isin([name for confusion in layer.confusions for name in confusion.concepts])
    ranked = np.lexsort((-counts, -overlap.max(1) * counts, ~sure))[:CONCEPTS]
    if len(ranked) < 3:
        return ranked, ranked
    # Both directions have to agree: a large concept overlaps every rare one, but not the other way round.
    likeness = np.sqrt(overlap * overlap.T)[np.ix_(ranked, ranked)]
    tree = linkage(squareform(1 - likeness, checks=False), "average", optimal_ordering=True)
    return ranked[leaves_list(tree)], ranked


def _charts(layer: LayerResults, concepts: pd.Index, on_map: np.ndarray, core: np.ndarray) -> Json:
    placed = on_map[np.isfinite(layer.coordinates[on_map]).all(1)]
    ellipses = layer.ellipses[["weight", "x", "y", "major", "minor", "angle"]].astype(float).round(3)
    ellipses["concept"] = concepts.get_indexer(layer.ellipses["concept"])
    x, y = _numbers(layer.coordinates[placed].T)
    return {
        "name": layer.layer,
        "map": {"rows": placed.tolist(), "x": x, "y": y, "ellipses": ellipses.dropna().to_dict("records")},
        "matrix": _matrix(layer, concepts),
        "tree": layer.dendrogram and _tree(layer.dendrogram),
        "curves": {name: _numbers(column) for name, column in layer.curves.items()},
        "neighbours": {
            "of": core.tolist(),
            "rows": layer.neighbours[core, :NEIGHBOURS].tolist(),
            "distances": _numbers(layer.neighbour_distances[core, :NEIGHBOURS], 2),
        },
    }


def _matrix(layer: LayerResults, concepts: pd.Index) -> Json:
    order, ranked = _matrix_order(layer, concepts)
    cells = np.ix_(order, order)
    pairs = layer.confused_pairs
    own, other = concepts.get_indexer(pairs["concept"]), concepts.get_indexer(pairs["other"])
    # Strong cells keep more of their pairs than weak ones.
    turn = pairs.groupby(["concept", "other"], observed=True).cumcount().to_numpy()
    need = np.argsort((turn + 0.1) / layer.overlap_matrix[own, other], kind="stable")
    kept = np.sort(need[(np.isin(own, order) & np.isin(other, order))[need]][:PAIRS])
    return {
        "order": order.tolist(),
        "ranked": ranked.tolist(),
        "overlap": _numbers(layer.overlap_matrix[cells]),
        "control": _numbers(layer.overlap_control[cells], 2),
        "separation": _numbers(layer.separation_matrix[cells], 2),
        "pairs": pairs[["row", "other_row"]].to_numpy(int)[kept].tolist(),
    }


def _tree(dendrogram: Dendrogram) -> Json:
    """The clusters and the branches above them, children before parents."""
    tree = Tree(dendrogram.linkage)
    places: dict[int, int] = {}
    nodes: list[Json] = []
    merges = enumerate(tree.children, tree.n)
    for node, children in chain(((node, []) for node in dendrogram.selected), merges):
        if all(child in places for child in children):
            places[node] = len(nodes)
            nodes.append(
                {
                    "start": int(tree.starts[node]),
                    "size": int(tree.sizes[node]),
                    "height": round(float(tree.heights[node]), 4),
                    "children": [places[child] for child in children],
                }
            )
    return {"rows": dendrogram.rows[tree.order].tolist(), "nodes": nodes}


def _rows(charts: Json) -> list[int]:
    lists = [
        *charts["neighbours"]["rows"],
        *charts["matrix"]["pairs"],
        (charts["tree"] or {}).get("rows", []),
    ]
    return [row for rows in lists for row in rows if row >= 0]


def _fits(results: Results, layer: LayerResults, rows: np.ndarray) -> Json:
    """Columns that are aligned with the samples, and lists of the few that are special."""
    folder = results.folder
    fits = folder.fits(layer.layer)
    groups = np.full(len(folder.samples), -1)
    for number, group in enumerate(layer.sub_concepts):
        groups[group.members] = number
    return {
        "iou": _numbers(fits.iou[rows], 2),
        "context": _numbers(fits.context[rows], 2) if np.isfinite(fits.context).any() else None,
        "group": groups[rows].tolist(),
        "groups": [group.title for group in layer.sub_concepts],
        "failures": {
            int(row): TOO_SMALL if fits.ok[row] else str(fits.status[row])
            for row in rows[~layer.usable[rows]]
        },
    }


def _numbers(values: Any, digits: int = 3) -> list[Any]:
    """Rounded, with None where JSON has no number."""
    array = np.asarray(values, float)
    return np.where(np.isfinite(array), array.round(digits), np.array(None)).tolist()
