"""`fit` at scale and under stress: EfficientNet-B0 at 240×320. Name parts to run: growth, kills, bf16."""

import json
import random
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from common import COCO, COCO_IMAGES, EFFICIENTNET, HALF_SIZE, WORK, command, fresh, table
from PIL import Image

import conceptlens as cl

FIT = ["fit", EFFICIENTNET, "--size", "{}x{}".format(*HALF_SIZE)]


def multiplied(times):
    """The COCO images so many times, each copy with its own brightness, so that all are distinct."""
    folder, content = WORK / f"coco-{times}x", json.loads(COCO.read_text())
    if not (folder / "instances.json").exists():
        (folder / "images").mkdir(parents=True, exist_ok=True)
        images, annotations = [], []
        for image in content["images"]:
            picture = Image.open(COCO_IMAGES / image["file_name"]).convert("RGB")
            for copy in range(times):
                name = f"{copy}-{image['file_name']}"
                picture.point([v * (50 - copy) // 50 for v in range(256)] * 3).save(
                    folder / "images" / name, quality=92
                )
                images.append(image | {"id": image["id"] * times + copy, "file_name": name})
        for each in content["annotations"]:
            annotations += [
                each | {"id": each["id"] * times + copy, "image_id": each["image_id"] * times + copy}
                for copy in range(times)
            ]
        (folder / "instances.json").write_text(
            json.dumps(content | {"images": images, "annotations": annotations})
        )
    return folder / "instances.json"


def fit(labels, name, *options):
    return command(*FIT, labels, "-o", fresh(name), *options)


def agreement(a, b):
    a, b = cl.open_study(WORK / a), cl.open_study(WORK / b)
    same_samples = a.folder.data.index == b.folder.data.index
    pairs = [(a.folder.fits(layer).vectors, b.folder.fits(layer).vectors) for layer in a.layers]
    cosines = np.concatenate([(x * y).sum(1) for x, y in pairs])
    return (
        f"Same samples: {same_samples}. Largest difference: {max(abs(x - y).max() for x, y in pairs):.1e}. "
        f"Cosine: mean {cosines.mean():.4f}, lowest {cosines.min():.4f}."
    )


def growth():
    """Ten times as many distinct images, locally and on Ray. Start-up is included."""
    labels = multiplied(10)
    runs = {
        "415": fit(COCO, "once"),
        "4,150": fit(labels, "local"),
        "4,150 on Ray": fit(labels, "ray", "--ray", "local"),
    }
    table([{"Images": name, "Seconds": run.seconds, "Peak GB": run.peak_gb} for name, run in runs.items()])
    small, large, remote = runs.values()
    print(f"Time: {large.seconds / small.seconds:.1f}×. Memory: {large.peak_gb / small.peak_gb:.2f}×.")
    print(f"Ray's throughput: {large.seconds / remote.seconds:.2f}×.", agreement("local", "ray"))


def kills():
    """Each kill comes at a random moment after the command has begun to write."""
    fit(COCO, "clean")
    rng, out, killed = random.Random(0), fresh("killed"), 0
    program = [Path(sys.executable).with_name("conceptlens"), *FIT, COCO, "-o", out]
    while killed < 20:
        (out / ".lock").unlink(missing_ok=True)
        with subprocess.Popen(program, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            while not (out / ".lock").exists() and process.poll() is None:
                time.sleep(0.01)
            try:
                process.wait(rng.expovariate(1 / 4))
            except subprocess.TimeoutExpired:
                process.kill()
                killed += 1
                continue
        print(f"Finished after {killed} kills.", agreement("clean", "killed"))
        fresh("killed")
    command(*program[1:])
    print(f"Finished after {killed} kills.", agreement("clean", "killed"))


def bf16():
    runs = {precision: fit(COCO, precision, "--precision", precision) for precision in ("fp32", "bf16")}
    best = {name: cl.open_study(WORK / name).metrics()["precision"].max() for name in runs}
    table(
        [{"Precision": name, "Seconds": run.seconds, "Precision@5": best[name]} for name, run in runs.items()]
    )
    print(agreement(*runs))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["growth", "kills", "bf16"]:
        {"growth": growth, "kills": kills, "bf16": bf16}[part]()
