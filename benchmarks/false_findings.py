"""How often a study with nothing to find gets a finding that is not true."""

import shutil
from collections import Counter

import numpy as np
from common import WORK, table
from synthetic import synthetic_study

from conceptlens.analysis.space import Spaces
from conceptlens.findings.results import gather

SEEDS, CHANNELS = 30, 64
SIZES = [120, 60, 40, 40, 30, 30, 20, 20, 15, 12, 10, 4, 1]


def line(name: str, apart: float, true: set[str]) -> dict:
    """Each concept is one long Gaussian, all labels are right, and the two layers are equally good."""
    labels, false, studies = np.repeat(range(len(SIZES)), SIZES), Counter(), 0
    for seed in range(SEEDS):
        noise = np.random.default_rng(seed).standard_normal((2, len(labels), CHANNELS))
        vectors = noise * np.arange(1, CHANNELS + 1) ** -0.3 + apart * np.eye(CHANNELS)[-1 - labels]
        shutil.rmtree(path := WORK / "false-findings", ignore_errors=True)
        folder = synthetic_study(path, dict(zip("ab", vectors, strict=True)), labels, pictures=1)
        wrong = {finding.kind for finding in gather(Spaces(folder)).findings} - true
        false.update(wrong)
        studies += bool(wrong)
    return {
        "concepts": name,
        "studies with a false finding": f"{studies} of {SEEDS}",
        "kinds": dict(false) or "",
    }


table([line("all alike", 0, {"no structure"}), line("all apart", 3, {"best layer"})])
