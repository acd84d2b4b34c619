"""Is a planted failure the first finding, and how often do random misses give a weak spot?"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from common import study, table
from detectors import CONCEPTS, outcomes, planted_study, results, saved

from conceptlens.analysis.space import Spaces
from conceptlens.failures.weak_spots import find_weak_spots
from conceptlens.findings.results import gather
from conceptlens.store.folder import StudyFolder

PLANTED_RATE, USUAL_RATE = 0.6, 0.12
PLANTED_SEEDS, RANDOM_SEEDS = 40, 200


def with_weak_spots(results, matched):
    spots, notes = find_weak_spots(results.best, matched)
    return replace(results, weak_spots=spots, notes=notes)


def planted(folder, analysed, file):
    """Each seed plants the failure in the next sub-concept, and goes through a results file."""
    rows = folder.regions["row"]
    subs, lines = analysed.best.sub_concepts, []
    for seed in range(PLANTED_SEEDS):
        sub = subs[seed % len(subs)]
        inside = np.isin(rows, sub.members)
        missed = np.random.default_rng(seed).random(len(rows)) < np.where(inside, PLANTED_RATE, USUAL_RATE)
        analysed = with_weak_spots(analysed, outcomes(folder, saved(file, results(folder, missed))))
        first = analysed.findings[0]
        lines.append((inside.sum(), first.kind == "weak spot" and f"`{sub.title}`" in first.text))
    sizes, firsts = np.array(lines).T
    return {
        "Objects in a sub-concept": f"{sizes.min()} to {sizes.max()}",
        "Planted failure is first": f"{firsts.sum()} of {PLANTED_SEEDS}",
    }


def false_alarms(folder, analysed, file):
    """Misses and confusions fall independently, on whole images, or at a rate of each concept's own."""
    matched = outcomes(folder, saved(file, results(folder)))
    objects = matched.objects
    images, concepts = (pd.factorize(objects[column])[0] for column in ("image", "concept"))
    n = len(objects)
    patterns = {
        "independent": lambda rng: rng.random(n) < 0.3,
        "by image": lambda rng: rng.random(n) < rng.beta(0.3, 0.7, n)[images],
        "by concept": lambda rng: rng.random(n) < rng.uniform(0.05, 0.7, n)[concepts],
    }
    line = {}
    for name, pattern in patterns.items():
        alarms = 0
        for rng in map(np.random.default_rng, range(RANDOM_SEEDS)):
            objects["missed"] = pattern(rng)
            objects["taken_for"] = np.where(objects["missed"] & (rng.random(n) < 0.4), "another", None)
            analysed = with_weak_spots(analysed, matched)
            alarms += any(spot.significant for spot in analysed.weak_spots)
        line[f"False alarms, {name}"] = f"{alarms / RANDOM_SEEDS:.1%}"
    return {"Slices": len(analysed.weak_spots), **line}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        file, lines = Path(scratch) / "results.json", []
        folders = {
            "generated": planted_study(Path(scratch) / "study", split=CONCEPTS)[0],
            "DETR on COCO": StudyFolder(study("detr")),
        }
        for name, folder in folders.items():
            analysed = gather(Spaces(folder))
            lines.append(
                {"Study": name} | planted(folder, analysed, file) | false_alarms(folder, analysed, file)
            )
    table(lines)
