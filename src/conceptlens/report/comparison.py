"""The page that compares two studies."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from conceptlens.data.image_file import ImageFile
from conceptlens.failures.compare import Changes
from conceptlens.failures.compare.summary import worst_first
from conceptlens.failures.evaluation import BOX
from conceptlens.outputs import Output
from conceptlens.report.box_crops import box_crops
from conceptlens.report.page import write_page
from conceptlens.report.privacy import file_name
from conceptlens.report.prose import Prose
from conceptlens.store.folder import StudyFolder

PICTURED = 4  # moved samples of a layer
NEIGHBOURS = 5
CONCEPTS = 300  # lines of a table
FLIPPED = {"lost": 24, "gained": 8}  # pictures


def write_comparison(a: StudyFolder, b: StudyFolder, changes: Changes, output: Output) -> Path:
    """Writes one HTML file that works offline, and returns its path."""
    layers = [
        _layer(changes, *names) for names, _ in changes.layers.groupby(["layer", "layer_b"], sort=False)
    ]
    rows = {
        row
        for layer in layers
        for each in layer["moved"][:PICTURED]
        for row in (each.row, *each.neighbours_a[:NEIGHBOURS], *each.neighbours_b[:NEIGHBOURS])
    }
    samples = b.samples.iloc[sorted(rows)]
    samples = samples.assign(**dict(zip(BOX, np.reshape(samples["box"].tolist(), (-1, 4)).T, strict=True)))
    flipped = dict(list(changes.flipped.groupby("change", sort=False))) if len(changes.flipped) else {}
    shown = {change: table.head(FLIPPED[change]) for change, table in flipped.items()}
    files = _files(a, b, {image for table in (samples, *shown.values()) for image in table["image"]})
    predictions = worst_first(changes.predictions)
    return write_page(
        "comparison.html",
        output,
        studies={"A": a, "B": b},
        changes=changes,
        predictions=list(predictions.head(CONCEPTS).itertuples()),
        flipped={change: (len(flipped[change]), box_crops(files, table)) for change, table in shown.items()},
        layers=layers,
        titles={"precision": f"Precision@{changes.k}", "overlap": "Overlap", "iou": "Fit IoU"},
        reach=_reach(changes.layers),
        prediction_reach=_reach(predictions.dropna(subset="p_value")),
        pictures={crop.line.Index: crop for crop in box_crops(files, samples)},
        pictured=PICTURED,
        neighbours=NEIGHBOURS,
        prose=Prose(b.samples["concept"].unique(), [a.path, b.path]),
        file_name=file_name,
    )


def _files(a: StudyFolder, b: StudyFolder, names: set[str]) -> dict[str, ImageFile]:
    """B's images, or A's where B's are no longer in place."""
    files = {line.image: b.image_file(line) for line in b.images[b.images["image"].isin(names)].itertuples()}
    for line in a.images[a.images["image"].isin(names)].itertuples():
        if not files[line.image].path.is_file() and line.digest == files[line.image].digest:
            files[line.image] = a.image_file(line)
    return files


def _reach(table: pd.DataFrame) -> float:
    """How far the axis of the intervals goes each way."""
    return float(np.nanmax(np.abs(table[["low", "high"]].to_numpy(float)), initial=0.1))


def _layer(changes: Changes, layer: str, layer_b: str) -> dict[str, Any]:
    whole, concepts, moved = (
        table[(table["layer"] == layer) & (table["layer_b"] == layer_b)]
        for table in (changes.layers, changes.concepts, changes.moved)
    )
    by_concept = [list(lines.itertuples()) for _, lines in concepts.groupby("concept")]
    by_concept.sort(key=_urgency)
    return {
        "title": layer if layer == layer_b else f"{layer} → {layer_b}",
        "lines": list(whole.itertuples()),
        "concepts": by_concept[:CONCEPTS],
        "concept_count": len(by_concept),
        "judged": concepts.dropna(subset="verdict")["concept"].nunique(),
        "worse": (whole["verdict"] == "worse").any() or (concepts["verdict"] == "worse").any(),
        "moved": list(moved.itertuples()),
    }


def _urgency(lines: list[Any]) -> tuple[bool, bool, bool, float]:
    """Worse concepts, better ones, the rest, and those too rare to test; each by the fall in precision."""
    verdicts, untested = [line.verdict for line in lines], all(pd.isna(line.p_value) for line in lines)
    return "worse" not in verdicts, "better" not in verdicts, untested, np.nan_to_num(lines[0].change)
