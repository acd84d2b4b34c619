"""Labels without image files, and made-up predictions for them."""

from pathlib import Path

import numpy as np

from conceptlens.data import id_maps, masks
from conceptlens.data.dataset import Dataset, LabelledImage, Region
from conceptlens.failures.truth import of_dataset

SIZE = (96, 128)
NAMES = {1: "bus", 2: "car", 3: "dog", 4: "person"}


def truth_of(regions_by_image, kind="objects", categories=NAMES, ids=None, voids=None, size=SIZE):
    """An image's folder is its split, if it is named like one."""
    images = [
        LabelledImage(
            name,
            Path("/data") / name,
            name,
            size,
            tuple(regions),
            void=voids and voids[place],
            id=place if ids is None else ids[place],
            split=name.split("/")[0] if name.startswith(("train/", "val/")) else None,
        )
        for place, (name, regions) in enumerate(regions_by_image.items())
    ]
    return of_dataset(Dataset("test", lambda _: iter(images), None, categories=dict(categories), kind=kind))


def box_region(concept, id, x, y, width, height, **flags):
    box = (x, y, x + width, y + height)
    return Region(concept, id, masks.from_box(box, SIZE), from_box=True, box=box, **flags)


def grid_truth(names=None, **options):
    """Ten images, each with a bus, a car, a dog and three persons of random sizes."""
    random, concepts = np.random.default_rng(0), [*NAMES.values(), "person", "person"]
    corners = [(2 + 42 * x, 2 + 47 * y) for y in range(2) for x in range(3)]
    images = {
        name: [
            box_region(concept, 6 * number + place, *corners[place], *random.integers(20, 40, 2).tolist())
            for place, concept in enumerate(concepts)
        ]
        for number, name in enumerate(names or [f"{number:06}.png" for number in range(10)])
    }
    return truth_of(images, **options)


def exact_results(truth, missed=None):
    """COCO results with an exact box on every object but the `missed` ones."""
    ids, images = {name: id for id, name in NAMES.items()}, truth.images.set_index("image")["image_id"]
    regions = truth.regions if missed is None else truth.regions[~missed]
    return [
        {
            "image_id": int(images[each.image]),
            "category_id": ids[each.concept],
            "bbox": [each.x0, each.y0, each.x1 - each.x0, each.y1 - each.y0],
            "score": 0.9,
        }
        for each in regions.itertuples()
    ]


def class_truth(classes_by_image):
    whole = masks.from_box((0, 0, *SIZE[::-1]), SIZE)
    images = {name: [Region(concept, 0, whole)] for name, concept in classes_by_image.items()}
    return truth_of(images, "classes", enumerate(sorted(set(classes_by_image.values()))))


def mask_truth(maps, names):
    """`maps` are id maps by image. Ids without a name are background, and 255 is void."""
    images = {
        image: [Region(names[id], id, mask) for id, mask in id_maps.separate(ids) if id in names]
        for image, ids in maps.items()
    }
    voids = [masks.encode(ids == 255) for ids in maps.values()]
    return truth_of(images, "semantic", names, voids=voids, size=next(iter(maps.values())).shape)


def blocks(seed, ids, images=6, wrong=0.2):
    """Id maps of random blocks with some void, and predictions in which some blocks are drawn again."""
    random = np.random.default_rng(seed)
    coarse = random.choice(ids, (images, 6, 8))
    guessed = np.where(random.random(coarse.shape) < wrong, random.choice(ids, coarse.shape), coarse)
    coarse[random.random(coarse.shape) < 0.1] = 255
    full = (each.repeat(4, 1).repeat(4, 2).astype(np.uint8) for each in (coarse, guessed))
    return [{f"{number}.jpg": each for number, each in enumerate(maps)} for maps in full]
