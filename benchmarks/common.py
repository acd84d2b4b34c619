"""What the benchmarks share: where the data is, fitted studies, and timing."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))  # for the generators and the literal formulas that the tests use

DATA = Path(os.environ.get("CONCEPTLENS_TEST_DATA", "CONCEPTLENS_TEST_DATA-is-not-set"))
COCO = DATA / "coco" / "instances.json"
COCO_IMAGES = DATA / "coco" / "images"
WORK = Path(os.environ.get("CONCEPTLENS_BENCHMARK_DIR", Path(tempfile.gettempdir()) / "work"))
WORK.mkdir(parents=True, exist_ok=True)

EFFICIENTNET = "timm:efficientnet_b0.ra_in1k"
# For benchmarks of many passes. It also gives whatever is not the model a larger share of the time.
HALF_SIZE = (240, 320)
DETR = "hf:facebook/detr-resnet-50"
STUDIES = {
    "demo": ["demo", "--no-names"],
    "dino": ["fit", "hf:facebook/dinov2-small", COCO, "--size", "336x448"],
    "bccd": ["fit", "timm:resnet18.a1_in1k", DATA / "bccd"],
    "trashnet": ["fit", "timm:resnet18.a1_in1k", DATA / "trashnet"],
    "effnet": ["fit", EFFICIENTNET, COCO],
    "detr": ["fit", DETR, COCO, "--size", "480x640", "--layers", "encoder.layers.1,encoder.layers.5"],
}


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    peak_gb: float
    output: str


def command(*arguments) -> Run:
    """Runs `conceptlens` in a new process, so that start-up counts."""
    program = Path(sys.executable).with_name("conceptlens")
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        process = subprocess.Popen([program, *map(str, arguments)], stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        out.seek(0), err.seek(0)
        if status:
            raise RuntimeError(err.read())
        return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6, out.read())


def study(name: str) -> Path:
    """One of `STUDIES`, fitted on first use and kept in `WORK`."""
    folder = WORK / "studies" / name
    if not any(folder.glob("index/*.parquet")):
        command(*STUDIES[name], "-o", folder)
    return folder


def timed(work, repeats: int = 1) -> float:
    """The seconds of the quickest of `repeats` calls."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def table(rows: list[dict]) -> None:
    """Prints rows as a Markdown table."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    cells = [[row.get(name, "") for name in names] for row in rows]
    for line in [names, ["---"] * len(names), *cells]:
        print("|", " | ".join(f"{each:.3f}" if isinstance(each, float) else str(each) for each in line), "|")
    print(flush=True)


def coco_part(name: str, keep) -> Path:
    """Writes the COCO labels that `keep(content)` returns. Their images stay in `COCO_IMAGES`."""
    path = WORK / f"{name}.json"
    path.write_text(json.dumps(keep(json.loads(COCO.read_text()))))
    return path


def first_images(count: int) -> Path:
    def keep(content):
        images = sorted(content["images"], key=lambda image: image["id"])[:count]
        ids = {image["id"] for image in images}
        annotations = [each for each in content["annotations"] if each["image_id"] in ids]
        return content | {"images": images, "annotations": annotations}

    return coco_part(f"first-{count}", keep)


def fresh(name: str) -> Path:
    """A path in `WORK` with nothing at it."""
    shutil.rmtree(WORK / name, ignore_errors=True)
    return WORK / name
