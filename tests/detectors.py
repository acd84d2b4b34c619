"""A generated study with sub-concepts, and a made-up detector's results for it."""

import json

import numpy as np
from synthetic import synthetic_study

from conceptlens.failures.study import evaluation_of

CONCEPTS = ["bus", "car", "dog", "person"]


def planted_study(path, seed=0, images=120, split=("car",)):
    """Every image shows each concept, and three persons. Returns the study and each row's planted group.

    The first third of the images holds group 1 of every concept in `split`.
    """
    rng = np.random.default_rng(seed)
    in_image = [*CONCEPTS, "person", "person"]
    concepts, numbers = np.tile(in_image, images), np.repeat(np.arange(images), len(in_image))
    group = (np.isin(concepts, split) & (numbers < images // 3)).astype(int)
    centres = rng.normal(size=(len(CONCEPTS), 1, 24)) + 0.6 * rng.normal(size=(len(CONCEPTS), 2, 24))
    vectors = centres[np.searchsorted(CONCEPTS, concepts), group] + 0.25 * rng.normal(size=(len(group), 24))
    corners = np.tile([[2 + 42 * x, 2 + 47 * y] for y in range(2) for x in range(3)], (images, 1))
    boxes = np.hstack([corners, corners + rng.integers(8, 40, (len(group), 1))])
    return synthetic_study(path, vectors, concepts, images=numbers, boxes=boxes, pictures=4), group


def results(folder, missed=None, called=None):
    """An exact box on every object but the `missed` ones, under the name that `called` gives it."""
    regions, ids = folder.regions, {name: id for id, name in folder.data.categories}
    missed = np.zeros(len(regions), bool) if missed is None else missed
    names = regions["concept"] if called is None else called
    return [
        {"image_id": image, "category_id": ids[name], "bbox": [x0, y0, x1 - x0, y1 - y0], "score": 0.9}
        for image, name, (x0, y0, x1, y1), gone in zip(
            regions["image_id"].tolist(), names, map(np.ndarray.tolist, regions["box"]), missed, strict=True
        )
        if not gone
    ]


def saved(path, entries):
    path.write_text(json.dumps(entries))
    return path


def outcomes(folder, path):
    return evaluation_of(folder, {"predictions": path})
