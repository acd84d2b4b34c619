"""Damaged and oversized input, in a process of its own under a memory cap."""

import json
import os
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
from data import exports
from data.exports import write

from conceptlens.data import images, text

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")

READ_EACH = """
import sys
from data import exports, fuzzing
fuzzing.cap_memory()
for path in sys.argv[1:]:
    try:
        print(repr(exports.Read(path).notes))
    except fuzzing.ConceptLensError as error:
        print(repr(error))
"""


def python(*arguments):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])}
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def declaring(path, side):
    """Rewrites a PNG's header to declare side × side pixels."""
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])


def test_damaged_files_never_crash_hang_or_exhaust_memory():
    outcomes = json.loads(python("-m", "data.fuzzing", 60).stdout)
    assert sum(outcomes.values()) == 60 * len(exports.WRITERS) and len(outcomes) == 3


def test_input_beyond_a_limit_is_refused_before_it_is_read(tmp_path):
    cases = {}
    for side in (12_000, 60_000):
        exports.mask_folders(root := tmp_path / f"mask-{side}")
        declaring(root / "masks" / "a.png", side)
        cases[root] = "mask beyond the limit of 120 million pixels"
        exports.yolo(root := tmp_path / f"image-{side}")
        declaring(write(root / "images" / "val" / "c.png", exports.photo()), side)
        cases[root] = "image beyond the limit of 120 million pixels"
    document = exports.coco_document()
    document["images"][0] |= {"height": 10**6, "width": 10**6}
    cases[exports.coco(tmp_path / "declared", document)] = "image beyond the limit of 120 million pixels"
    for writer, name, limit in [
        (exports.coco, "instances.json", text.MAX_COLLECTION_BYTES),
        (exports.coco, "images/a.jpg", images.MAX_IMAGE_BYTES),
        (exports.labelme, "a.json", text.MAX_LABEL_BYTES),
        (exports.yolo, "labels/val/a.txt", text.MAX_ROWS_BYTES),
        (exports.yolo, "data.yaml", text.MAX_LIST_BYTES),
        (exports.voc_boxes, "Annotations/a.xml", text.MAX_ROWS_BYTES),
        (exports.cvat, "annotations.xml", text.MAX_LABEL_BYTES),
        (exports.label_studio, "project-3.json", text.MAX_COLLECTION_BYTES),
        (exports.kitti, "training/label_2/a.txt", text.MAX_ROWS_BYTES),
        (exports.csv_boxes, "labels.csv", text.MAX_LABEL_BYTES),
        (exports.csv_classes, "labels.csv", text.MAX_LABEL_BYTES),
        (exports.hugging_face, "train/metadata.jsonl", text.MAX_LABEL_BYTES),
        (exports.mask_yaml, "data.yaml", text.MAX_LIST_BYTES),
    ]:
        writer(root := tmp_path / f"large-{len(cases)}")
        os.truncate(root / name, limit + 1)  # sparse, so it takes no space
        cases[root] = "beyond the limit of"
    file = exports.cvat(tmp_path / "patch")
    cases[write(file, file.read_text("utf-8").replace('width="16"', 'width="99999999"'))] = (
        "mask beyond the limit"
    )
    tasks = exports.label_studio_tasks()
    tasks[0]["annotations"][0]["result"][1]["value"]["rle"][0] = 255  # declares four billion values
    cases[exports.label_studio(tmp_path / "brush", tasks)] = "damaged run-length mask"
    cases[write(tmp_path / "lines" / "deep.jsonl", "[" * 10**6)] = "is no image folder's metadata"
    cases[write(tmp_path / "deep.json", "[" * 10**6)] = "not valid JSON"
    cases[write(tmp_path / "deep.yaml", "names: " + "[" * 10**5)] = "not valid YAML"

    done = python("-c", READ_EACH, *cases)
    for message, line in zip(cases.values(), done.stdout.splitlines(), strict=True):
        assert message in line
    assert done.stderr == ""
