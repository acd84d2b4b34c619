"""The analysis commands on a generated study of 100,000 samples, against the products that they need.

An argument sets another number of samples.
"""

import multiprocessing
import shutil
import sys

import numpy as np
from common import WORK, command, table, timed
from synthetic import synthetic_study

SAMPLES = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
CHANNELS, CONCEPTS, K = 256, 80, 10
STUDY = WORK / f"large-{SAMPLES}"


def generate() -> None:
    """Concepts of unequal sizes, each with up to three kinds, and 1% of the labels wrong."""
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(3, CONCEPTS + 3)
    labels = rng.choice(CONCEPTS, SAMPLES, p=shares / shares.sum())
    kinds = 3 * labels + rng.integers(1 + labels % 3)
    centres = np.repeat(rng.normal(0, 0.35, (CONCEPTS, CHANNELS)), 3, axis=0)
    centres += rng.normal(0, 0.35, centres.shape)
    vectors = centres.astype(np.float32)[kinds] + rng.standard_normal((SAMPLES, CHANNELS), np.float32)
    labels = np.where(rng.random(SAMPLES) < 0.01, rng.integers(CONCEPTS, size=SAMPLES), labels)
    synthetic_study(STUDY, vectors, [f"concept {label}" for label in labels])


def main() -> None:
    if not any(STUDY.glob("index/*.parquet")):
        shutil.rmtree(STUDY, ignore_errors=True)
        maker = multiprocessing.Process(target=generate)  # or its memory would count as the commands'
        maker.start()
        maker.join()
    shutil.rmtree(STUDY / "cache", ignore_errors=True)
    runs = {
        name: command(*name.split(), STUDY)
        for name in ("metrics", "outliers", "suspects", "report --no-names")
    }
    others = {
        "clusters": command("clusters", STUDY),
        "compare": command("compare", STUDY, STUDY, "-o", WORK / "large.html"),
        "export": command("export", STUDY, WORK / "large.parquet"),
    }

    import torch

    from conceptlens.api.study import Study

    study = Study(STUDY)
    vectors = torch.nn.functional.normalize(torch.from_numpy(study.vectors()))
    product = timed(lambda: [(block @ vectors.T).topk(K) for block in vectors.split(1024)])
    lines = [
        {"command": name, "s": run.seconds, "CPU s": run.cpu_seconds, "GB": run.peak_gb}
        for name, run in (runs | others).items()
    ]
    table(lines)
    total = sum(run.seconds for run in runs.values())
    print(f"The first four take {total / product:.2f}× the blocked product ({product:.1f} s). Target: 8×.")
    print(f"The report has {(STUDY / 'report.html').stat().st_size / 1e6:.1f} MB. Target: 50 MB.")

    image, concept = study.samples.loc[SAMPLES // 2, ["image", "concept"]]
    query = timed(lambda: study.similar(image, concept, top=K), 20)
    array = vectors.numpy()
    bare = timed(lambda: np.argpartition(array @ array[0], -K)[-K:], 20)
    print(f"`similar`: {1e3 * query:.1f} ms; bare: {1e3 * bare:.1f} ms. Target: {3e3 * bare + 20:.1f} ms.")


if __name__ == "__main__":
    main()
