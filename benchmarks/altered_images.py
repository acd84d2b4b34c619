"""Real images in a clean and two altered versions each, with the vectors of all their objects.

The model sees each version once. A trial of `slices.py` then picks one version of each image.
"""

import json
import pickle
import sys
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
from common import COCO, COCO_IMAGES, DATA, WORK
from PIL import Image, ImageFilter, ImageOps
from pycocotools.coco import COCO as CocoFile

MODEL, LAYERS = "resnet18.a1_in1k", ["layer2", "layer3", "layer4"]
KINDS = ["look", "surroundings", "blur", "darkness", "noise", "haze"]
CAMVID_BACKGROUND = {"sky", "building", "tree"}
FRAMES_IN_A_GROUP = 5


@dataclass(frozen=True)
class Photo:
    image: Image.Image
    group: str
    concepts: list[str]
    families: list[str]  # for each object, a coarser class that holds its concept
    masks: list[np.ndarray]  # none where the image is the object
    foreground: np.ndarray


@dataclass(frozen=True)
class Versions:
    objects: pd.DataFrame  # image, group, kind, concept, family, area, path, mask
    vectors: list[np.ndarray]  # for each layer
    traits: pd.DataFrame


def altered(photo, kind, rng):
    """The strength is drawn for each image, from slight to plain."""
    image, strength = photo.image, rng.random()
    pixels, inside = np.asarray(image, float), photo.foreground[..., None]
    if kind == "look":
        tinted = np.asarray(ImageOps.colorize(image.convert("L"), "#200040", "#ffe0ff", mid="#c030c0"), float)
        pixels = pixels + inside * (0.4 + 0.4 * strength) * (tinted - pixels)
    elif kind == "surroundings":
        cells = rng.random((image.height // 4, image.width // 4)) * 255
        leaves = Image.fromarray(cells.astype(np.uint8)).resize(image.size, Image.Resampling.BICUBIC)
        leaves = np.asarray(ImageOps.colorize(leaves, "#203010", "#90a060"), float)
        pixels = pixels + ~inside * (0.6 + 0.4 * strength) * (leaves - pixels)
    elif kind == "blur":
        return image.filter(ImageFilter.GaussianBlur(1 + 1.5 * strength))
    elif kind == "darkness":
        pixels = pixels * (0.45 - 0.25 * strength)
    elif kind == "noise":
        pixels = pixels + rng.normal(0, 12 + 15 * strength, pixels.shape)
    elif kind == "haze":
        pixels = pixels + (0.4 + 0.3 * strength) * (210 - pixels)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def resized(image, size, resampling=Image.Resampling.BICUBIC):
    return image.resize(size[::-1], resampling)


def class_folders(name, size, families):
    y, x = np.ogrid[-1 : 1 : size[0] * 1j, -1 : 1 : size[1] * 1j]
    for path in sorted((DATA / name).glob("*/*.jpg")):
        concept = path.parent.name
        family = next(" or ".join(each) for each in families if concept in each)
        image = resized(Image.open(path).convert("RGB"), size)
        yield Photo(image, str(path), [concept], [family], [], x**2 + y**2 < 0.7)


def coco(split, size):
    labels = CocoFile(COCO)
    annotations = defaultdict(list)
    for each in json.loads(COCO.read_text())["annotations"]:
        if not each["iscrowd"]:
            annotations[each["image_id"]].append(each)
    for id, entry in labels.imgs.items():
        if split not in entry["coco_url"]:
            continue
        masks = [Image.fromarray(labels.annToMask(each)) for each in annotations[id]]
        masks = [np.asarray(resized(mask, size, Image.Resampling.NEAREST)) > 0 for mask in masks]
        kept = [place for place, mask in enumerate(masks) if mask.any()]
        if kept:
            classes = [labels.cats[annotations[id][place]["category_id"]] for place in kept]
            yield Photo(
                resized(Image.open(COCO_IMAGES / entry["file_name"]).convert("RGB"), size),
                str(id),
                [each["name"] for each in classes],
                [each["supercategory"] for each in classes],
                [masks[place] for place in kept],
                np.any(masks, axis=0),
            )


def camvid(size):
    names = (DATA / "camvid" / "classes.txt").read_text().split()
    families = [("road", "pavement"), ("building", "tree", "fence", "sky"), ("pole", "sign")]
    families.append(("car", "pedestrian", "cyclist"))
    for number, path in enumerate(sorted((DATA / "camvid" / "images").glob("*/*.jpg"))):
        ids = Image.open(DATA / "camvid" / "masks" / path.parent.name / f"{path.stem}.png")
        ids = np.asarray(resized(ids, size, Image.Resampling.NEAREST))
        concepts = [names[id] for id in np.unique(ids) if names[id] != "void"]
        yield Photo(
            resized(Image.open(path).convert("RGB"), size),
            str(number // FRAMES_IN_A_GROUP),
            concepts,
            [next(" or ".join(each) for each in families if concept in each) for concept in concepts],
            [ids == names.index(concept) for concept in concepts],
            ~np.isin(ids, [names.index(concept) for concept in CAMVID_BACKGROUND]),
        )


CIFAR_FAMILIES = [
    ("airplane", "automobile", "ship", "truck"),
    ("bird", "frog", "cat"),
    ("deer", "dog", "horse"),
]
TRASH_FAMILIES = [("cardboard", "paper", "trash"), ("glass", "metal", "plastic")]
SOURCES = {
    "cifar10": lambda: class_folders("cifar10", (64, 64), CIFAR_FAMILIES),
    "coco-train": lambda: coco("train2017", (224, 288)),
    "trashnet": lambda: class_folders("trashnet", (96, 128), TRASH_FAMILIES),
    "coco-val": lambda: coco("val2017", (224, 288)),
    "camvid": lambda: camvid((168, 224)),
}


def write_versions(name):
    """A line for each object of each version. A look or surroundings belong to the foreground's objects."""
    from conceptlens.data.masks import encode

    folder, rng = WORK / "altered" / name, np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    for number, photo in enumerate(SOURCES[name]()):
        for kind in ["clean", *rng.choice(KINDS, 2, replace=False).tolist()]:
            path = folder / f"{number:04}-{kind}.jpg"
            altered(photo, kind, rng).save(path, quality=92)
            masks = photo.masks or [np.ones_like(photo.foreground)]
            for concept, family, mask in zip(photo.concepts, photo.families, masks, strict=True):
                in_background = photo.masks and not photo.foreground[mask].any()
                if not (in_background and kind in ("look", "surroundings")):
                    yield number, photo.group, kind, concept, family, mask.mean(), path, encode(mask)


def mean_activations(paths):
    """The whitened mean activation of each image, as a study of class folders has it."""
    import timm
    import torch
    from torchvision.transforms.functional import normalize, to_tensor

    from conceptlens.loce.whitening import Moments

    model = timm.create_model(MODEL, pretrained=True, features_only=True, out_indices=(2, 3, 4)).eval()
    moments, means = [Moments() for _ in LAYERS], [[] for _ in LAYERS]
    for number, batch in enumerate(np.array_split(paths, 100)):
        pixels = torch.stack([to_tensor(Image.open(path)) for path in batch])
        with torch.no_grad():
            grids = model(normalize(pixels, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
        for layer, grid in enumerate(grids):
            means[layer].append(grid.mean((2, 3)))
            if number % 10 == 0:
                moments[layer].add(grid)
    whitenings = [each.whitening() for each in moments]
    vectors = [(torch.cat(mean) - w.mean) @ w.matrix for mean, w in zip(means, whitenings, strict=True)]
    return [torch.nn.functional.normalize(each).numpy() for each in vectors]


def loces(name, objects):
    import conceptlens as cl
    from conceptlens.data.masks import decode

    items = (
        (path, {"labels": here["concept"].tolist(), "masks": np.stack(here["mask"].map(decode))})
        for path, here in objects.groupby("path", sort=False)
    )
    size, out = tuple(objects["mask"].iat[0]["size"]), WORK / "altered" / f"{name}-study"
    folder = cl.fit(f"timm:{MODEL}", items, out, layers=LAYERS, size=size).folder
    keys = [folder.samples["image"], folder.samples["annotation_ids"].map(lambda ids: int(ids[0]))]
    wanted = [objects["path"].map(lambda path: path.name), objects.groupby("path").cumcount()]
    rows = pd.MultiIndex.from_arrays(keys).get_indexer(pd.MultiIndex.from_arrays(wanted))
    return [np.where(rows[:, None] >= 0, folder.fits(layer).vectors[rows], np.nan) for layer in LAYERS]


def traits(name, objects):
    from conceptlens.failures.slices.appearance import COLUMNS, appearance

    file = WORK / "altered" / f"{name}-traits.npy"
    if not file.exists():
        images = objects.groupby("path", sort=False)["mask"]
        np.save(file, np.vstack([appearance(Image.open(path), masks.tolist()) for path, masks in images]))
    return pd.DataFrame(np.load(file), columns=COLUMNS)


def versions(name):
    """Computed on first use and kept in `WORK`."""
    file = WORK / "altered" / f"{name}.pickle"
    if not file.exists():
        columns = ["image", "group", "kind", "concept", "family", "area", "path", "mask"]
        objects = pd.DataFrame(write_versions(name), columns=columns)
        whole_images = (objects["area"] == 1).all()
        vectors = mean_activations(objects["path"].to_numpy()) if whole_images else loces(name, objects)
        file.write_bytes(pickle.dumps((objects, vectors)))
    objects, vectors = pickle.loads(file.read_bytes())
    return Versions(objects, vectors, traits(name, objects))


if __name__ == "__main__":
    for name in sys.argv[1:] or SOURCES:
        print(name, versions(name).objects["kind"].value_counts().to_dict(), flush=True)
