"""How near the vectors of deep images come to those of the 8-bit images that they were made from."""

import json
import tempfile
from pathlib import Path

import numpy as np
import tifffile
from common import COCO, COCO_IMAGES, table

import conceptlens as cl
from conceptlens.data.images import read_image

IMAGES, MODEL, LAYER, SIZE = 40, "timm:resnet18.a1_in1k", "layer3", (192, 256)
KINDS = {
    "8 bits": lambda pixels: pixels,
    "16 bits": lambda pixels: pixels.astype(np.uint16) * 257,
    "11 bits in 16": lambda pixels: pixels.astype(np.uint16) * 8,
    "counts from 7,000": lambda pixels: pixels.astype(np.uint16) * 2 + 7000,
    "signed, from −1,000": lambda pixels: pixels.astype(np.int16) * 9 - 1000,
    "floats from 0 to 0.4": lambda pixels: pixels.astype(np.float32) * (0.4 / 255),
}


def vectors(folder, convert):
    labels = json.loads(COCO.read_text())
    labels["images"] = labels["images"][:IMAGES]
    ids = {image["id"] for image in labels["images"]}
    labels["annotations"] = [each for each in labels["annotations"] if each["image_id"] in ids]
    (folder / "images").mkdir(parents=True)
    for image in labels["images"]:
        pixels = np.asarray(read_image(COCO_IMAGES / image["file_name"]))
        image["file_name"] = f"{image['id']}.tif"
        tifffile.imwrite(folder / "images" / image["file_name"], convert(pixels), photometric="rgb")
    (folder / "instances.json").write_text(json.dumps(labels))
    return cl.fit(MODEL, folder / "instances.json", out=folder / "study", size=SIZE, layers=LAYER).vectors()


def main():
    rows, twin = [], None
    for kind, convert in KINDS.items():
        with tempfile.TemporaryDirectory() as scratch:
            fitted = vectors(Path(scratch), convert)
        fitted = fitted / np.linalg.norm(fitted, axis=1, keepdims=True)
        twin = fitted if twin is None else twin
        cosines = (fitted * twin).sum(axis=1, dtype=float)
        rows.append({"images": kind, "median cosine": np.nanmedian(cosines), "least": np.nanmin(cosines)})
    table(rows)


if __name__ == "__main__":
    main()
