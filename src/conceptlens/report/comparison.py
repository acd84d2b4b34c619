"""The page that compares two studies."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import ImageDraw

from conceptlens.failures.compare import Changes
from conceptlens.outputs import Output
from conceptlens.report.framing import window
from conceptlens.report.page import thumbnail, write_page
from conceptlens.report.pictures import QUALITY, Unavailable, fitted_image
from conceptlens.report.privacy import file_name
from conceptlens.report.prose import Prose
from conceptlens.store.folder import StudyFolder

PICTURED = 4  # moved samples of a layer
NEIGHBOURS = 5
CONCEPTS = 300  # lines of a layer's table
SIDE = 128
OUTLINE = "#ffd23f"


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
    shown = b.samples.iloc[sorted(rows)]
    samples = {sample.Index: sample for sample in shown.itertuples()}
    regions = b.regions[b.regions["key"].isin(shown["key"])].sort_values(
        ["crowd", "area"], ascending=[True, False]
    )
    boxes = regions.groupby("key")["box"].agg(list)[shown["key"]]
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        drawn = pool.map(partial(_picture, [b, a]), samples.values(), boxes)
        pictures = dict(zip(samples, drawn, strict=True))
    ends = changes.layers[["low", "high"]].abs().to_numpy()
    return write_page(
        "comparison.html",
        output,
        studies={"A": a, "B": b},
        changes=changes,
        layers=layers,
        titles={"precision": f"Precision@{changes.k}", "overlap": "Overlap", "iou": "Fit IoU"},
        reach=max(0.1, np.nanmax(ends, initial=0)),
        samples=samples,
        pictures=pictures,
        pictured=PICTURED,
        neighbours=NEIGHBOURS,
        prose=Prose(changes.concepts["concept"].unique(), [a.path, b.path]),
        file_name=file_name,
    )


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


def _picture(folders: list[StudyFolder], sample: Any, boxes: list[Any]) -> str | None:
    """A close-up of the first box with all boxes drawn, from whichever study's image is still in place."""
    square = np.array(window(sample.box, boxes[0], (sample.width, sample.height)))
    scale = SIDE / (square[2] - square[0])
    for folder in folders:
        with suppress(Unavailable):
            image = fitted_image(folder.image_file(sample), min(1, scale))
            cut = square * np.tile(image.size, 2) / np.tile([sample.width, sample.height], 2)
            crop = image.resize((SIDE, SIDE), box=tuple(cut))
            for box in boxes:
                ImageDraw.Draw(crop).rectangle(
                    ((box - np.tile(square[:2], 2)) * scale).tolist(), None, OUTLINE, 2
                )
            return thumbnail(crop, SIDE, QUALITY)
    return None
