"""How `fit` grows with the objects in an image, and what a large photograph costs it. In CPU seconds."""

import io
import json
import time

import numpy as np
import timm
import torch
from common import COCO_IMAGES, fresh, table
from PIL import Image

import conceptlens as cl
from conceptlens.loce.fitting import calibrate
from conceptlens.models.network import open_network

MODEL = timm.create_model("resnet18.a1_in1k", pretrained=True)
PHOTOGRAPHS = sorted(COCO_IMAGES.iterdir())


def data_set(images: int, size: tuple[int, int], objects: int, radius: float):
    """Photographs of (width, height), labelled with round objects of three concepts at random places."""
    folder, rng = fresh("scale-data"), np.random.default_rng(0)
    folder.mkdir()
    circle = radius * np.exp(2j * np.pi * np.arange(16) / 16)
    content = {"images": [], "annotations": [], "categories": [{"id": n, "name": f"c{n}"} for n in range(3)]}
    for number in range(images):
        picture = np.asarray(Image.open(PHOTOGRAPHS[number]).convert("RGB").resize(size), np.int16)
        grainy = (picture + rng.integers(-6, 7, (*picture.shape[:2], 1), np.int16)).clip(0, 255)
        Image.fromarray(grainy.astype(np.uint8)).save(folder / f"{number}.jpg", quality=92)
        content["images"].append(
            {"id": number, "file_name": f"{number}.jpg", "width": size[0], "height": size[1]}
        )
        for x, y in rng.uniform(radius, np.subtract(size, radius), (objects, 2)):
            outline = (x + 1j * y + circle).view(float).tolist()
            identifier = len(content["annotations"])
            content["annotations"].append(
                {
                    "id": identifier,
                    "image_id": number,
                    "category_id": identifier % 3,
                    "segmentation": [outline],
                }
            )
    (folder / "labels.json").write_text(json.dumps(content))
    return folder / "labels.json"


def cpu_seconds(work) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def fitted(labels) -> tuple[float, float]:
    """Seconds and megabytes."""
    out = fresh("scale-study")
    seconds = cpu_seconds(lambda: cl.fit(MODEL, labels, out))
    return seconds, sum(path.stat().st_size for path in out.rglob("*") if path.is_file()) / 1e6


def crowded() -> None:
    costs = {objects: fitted(data_set(12, (1280, 960), objects, 12)) for objects in (150, 1500)}
    lines = [{"Objects in each of 12 images": n, "Seconds": s, "MB": mb} for n, (s, mb) in costs.items()]
    seconds, megabytes = np.divide(costs[1500], costs[150])
    table([*lines, {"Objects in each of 12 images": "ratio", "Seconds": seconds, "MB": megabytes}])


def large(few: int = 2, many: int = 12) -> None:
    """The cost of a further image is the difference between two runs, so that start-up cancels out."""
    calibrate.IMAGES = few
    first = fitted(data_set(few, (6000, 4000), 8, 600))[0]
    labels = data_set(many, (6000, 4000), 8, 600)
    each = (fitted(labels)[0] - first) / (many - few)
    files = [path.read_bytes() for path in labels.parent.glob("*.jpg")]
    decoding = cpu_seconds(lambda: [Image.open(io.BytesIO(file)).load() for file in files]) / many
    with open_network(MODEL) as network:
        pixels = torch.zeros(1, 3, *network.input_size((4000, 6000)), dtype=torch.uint8)
        layers = network.default_layers()
        network.grids(pixels, layers)
        forward = cpu_seconds(lambda: [network.grids(pixels, layers) for _ in range(many)]) / many
    table(
        [
            {
                "6000×4000, `fit`": each,
                "Decoding": decoding,
                "Folded pass": forward,
                "Ratio": each / (decoding + forward),
            }
        ]
    )


if __name__ == "__main__":
    fitted(data_set(2, (640, 480), 3, 20))  # imports
    crowded()
    large()
