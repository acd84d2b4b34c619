"""Opens a generated label file of the size of COCO train2017, and fuzzes the readers under a memory cap."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import ROOT, table
from data.exports import photo, write

IMAGES, ANNOTATIONS, CATEGORIES = 118_000, 860_000, 80
SCANNED = 1000  # the images that exist
FUZZ_ROUNDS = 500  # for each format

MEASURE = """
import json, resource, sys, time
from itertools import islice
path, started = sys.argv[1], time.process_time()
{opening}
result = {{"CPU seconds": time.process_time() - started}}
result["peak GB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
{after}
print(json.dumps(result))
"""
SCAN = f"""
from conceptlens.data.dataset import Tally
started = time.process_time()
assert len(list(islice(held.scan(Tally()), {SCANNED}))) == {SCANNED}
result["then ms per image scanned"] = (time.process_time() - started) * 1000 / {SCANNED}
"""


def outline(rng) -> str:
    """An annotation's constant part, with about as many points as COCO's have."""
    angles = np.sort(rng.random(rng.integers(4, 52))) * 2 * np.pi
    points = rng.uniform(100, 380, 2) + rng.uniform(10, 90) * np.stack([np.cos(angles), np.sin(angles)], 1)
    box = [*points.min(axis=0).round(2), *np.ptp(points, axis=0).round(2)]
    fields = {"segmentation": [points.round(2).ravel().tolist()], "bbox": box, "area": box[2] * box[3]}
    return json.dumps(fields | {"iscrowd": 0}, separators=(",", ":"))[:-1]


def generate(folder: Path) -> Path:
    rng = np.random.default_rng(0)
    outlines = [outline(rng) for _ in range(2000)]
    images = [{"id": id, "file_name": f"{id:012}.jpg", "height": 480, "width": 640} for id in range(IMAGES)]
    categories = [{"id": id, "name": f"concept {id}"} for id in range(CATEGORIES)]
    first = write(folder / "train2017" / images[0]["file_name"], photo(size=(480, 640)))
    for image in images[1:SCANNED]:
        first.with_name(image["file_name"]).hardlink_to(first)
    path = write(folder / "annotations" / "instances_train2017.json", "")
    with path.open("w") as file:
        file.write(json.dumps({"images": images, "categories": categories})[:-1] + ', "annotations": [')
        for id, image in enumerate(rng.integers(IMAGES, size=ANNOTATIONS).tolist()):
            ids = f'"id":{id},"image_id":{image},"category_id":{id % CATEGORIES}'
            file.write(f"{',' if id else ''}{outlines[id % len(outlines)]},{ids}}}")
        file.write("]}")
    return path


def python(*arguments, **options) -> dict:
    return json.loads(subprocess.check_output([sys.executable, *map(str, arguments)], **options))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        path = generate(Path(scratch))
        print(f"{IMAGES:,} images, {ANNOTATIONS:,} annotations, {path.stat().st_size / 1e6:.0f} MB\n")
        plain = python("-c", MEASURE.format(opening="held = json.load(open(path))", after=""), path)
        opening = "from conceptlens.data.formats import open_dataset\nheld = open_dataset(path)"
        ours = python("-c", MEASURE.format(opening=opening, after=SCAN), path)
    ratio = ours["CPU seconds"] / plain["CPU seconds"]
    table([{"": "json.load", "time ratio": 1.0, **plain}, {"": "open_dataset", "time ratio": ratio, **ours}])
    outcomes = python("-m", "data.fuzzing", FUZZ_ROUNDS, 1, cwd=ROOT / "tests")
    table([{"damaged data sets": outcome, "count": count} for outcome, count in outcomes.items()])


if __name__ == "__main__":
    main()
