"""How rightly `open_dataset` decides what the numbers in masks stand for, on masks made from real labels.

Each trial writes a few masks of one form, without a class list, and opens them.
"""

import io
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from common import COCO, DATA, table
from PIL import Image, ImageFilter

from conceptlens.data import masks
from conceptlens.data.dataset import Tally
from conceptlens.data.formats import open_dataset
from conceptlens.errors import ConceptLensError

TRIALS, MASKS = 5, 24


def painted(regions, value) -> np.ndarray:
    ids = np.zeros(regions[0].mask["size"], np.uint8)
    for place, region in enumerate(sorted(regions, key=lambda each: -masks.area(each.mask)), 1):
        ids[masks.decode(region.mask)] = value(place, region)
    return ids


def white(regions) -> Image.Image:
    return Image.fromarray(painted(regions, lambda *_: 255))


def forms() -> dict:
    """Name → the right decision, the regions of each image, how they are drawn, and the file's suffix."""
    coco = [each.regions for each in open_dataset(COCO).scan(Tally()) if each.regions]
    street = [each.regions for each in open_dataset(DATA / "camvid").scan(Tally())]
    cells = [each.regions for each in open_dataset(DATA / "bccd").scan(Tally()) if each.regions]
    ids = {name: id for id, name in enumerate(sorted({each.concept for found in coco for each in found}), 1)}

    def only(images, *concepts):
        chosen = ([each for each in found if each.concept in concepts and not each.crowd] for found in images)
        return [found for found in chosen if found]

    def numbered(regions):
        return painted(regions, lambda place, _: place)

    def by(values):
        return lambda regions: painted(regions, lambda _, region: values[region.concept])

    def resized(regions):
        mask = white(regions)
        return mask.resize((mask.width * 2 // 3, mask.height * 2 // 3), Image.Resampling.BICUBIC)

    def once_jpeg(regions):
        white(regions).save(buffer := io.BytesIO(), "JPEG", quality=90)
        return np.asarray(Image.open(buffer))

    def red(regions):
        return np.asarray(white(regions))[..., None] // 255 * np.uint8([220, 20, 60])

    people, poles = only(coco, "person"), only(street, "pole")
    return {
        "COCO classes": ("classes", coco, by(ids), ".png"),
        "COCO, three classes": (
            "classes",
            only(coco, "person", "car", "dog"),
            by({"person": 1, "car": 2, "dog": 3}),
            ".png",
        ),
        "CamVid classes": ("classes", street, lambda found: painted(found, lambda _, each: each.id), ".png"),
        "poles 128, road 255": (
            "classes",
            only(street, "pole", "road"),
            by({"pole": 128, "road": 255}),
            ".png",
        ),
        "poles 1, void 255": ("classes", only(street, "pole", "road"), by({"pole": 1, "road": 255}), ".png"),
        "people, numbered": ("objects", people, numbered, ".png"),
        "blood cells, numbered": ("objects", cells, numbered, ".png"),
        "people, resized": ("binary", people, resized, ".png"),
        "people, blurred": (
            "binary",
            people,
            lambda found: white(found).filter(ImageFilter.GaussianBlur(3)),
            ".png",
        ),
        "people, JPEG": ("binary", people, white, ".jpg"),
        "people, JPEG saved as PNG": ("binary", people, once_jpeg, ".png"),
        "people, red JPEG": ("binary", people, red, ".jpg"),
        "poles, resized": ("binary", poles, resized, ".png"),
        "poles, JPEG": ("binary", poles, white, ".jpg"),
    }


def decision(folder: Path) -> str:
    try:
        dataset, tally = open_dataset(folder), Tally()
        concepts = {region.concept for image in dataset.scan(tally) for region in image.regions}
    except ConceptLensError:
        return "asked or refused"
    if any(reason.startswith("skipped") for reason in tally.items):
        return "with skips"
    return "objects" if dataset.kind == "objects" else "binary" if concepts == {"foreground"} else "classes"


def trial(images, draw, suffix: str, rng) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("images", "masks"):
            Path(scratch, name).mkdir()
        for place in rng.choice(len(images), MASKS, replace=False):
            mask = draw(images[place])
            mask = mask if isinstance(mask, Image.Image) else Image.fromarray(mask)
            mask.save(Path(scratch, "masks", f"{place}{suffix}"))
            Image.new("L", mask.size).save(Path(scratch, "images", f"{place}.jpg"))
        return decision(Path(scratch))


if __name__ == "__main__":
    rng, rows = np.random.default_rng(1), []
    for name, (right, *form) in forms().items():
        outcomes = Counter(trial(*form, rng) for _ in range(TRIALS))
        rows.append(
            {
                "masks": name,
                "right": f"{outcomes.pop(right, 0)} of {TRIALS}",
                "otherwise": str(dict(outcomes) or ""),
            }
        )
    table(rows)
