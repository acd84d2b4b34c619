"""Ordinary data with nothing to find, in which a careless analysis finds a lot."""

import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance

CONCEPTS = ("square", "disc", "triangle")
COLOURS = ((200, 40, 40), (40, 60, 200), (230, 200, 40))
SHORT, LONG, SIDE = 96, 128, 34


def backdrop(rng, height, width):
    """Grey blotches, which tell one photograph from another."""
    blotches = rng.normal(128, 35, (height // 12, width // 12)).clip(0, 255).astype(np.uint8)
    return Image.fromarray(blotches).resize((width, height), Image.Resampling.BICUBIC).convert("RGB")


def place(picture, rng, x, y, random_labels):
    """Draws an object, and returns its concept and outline. A random label goes on a square of any colour."""
    concept = int(rng.integers(len(CONCEPTS)))
    colour = rng.integers(0, 256, 3) if random_labels else rng.normal(COLOURS[concept], 8).clip(0, 255)
    corners = 4 if random_labels else (4, 24, 3)[concept]
    angles = (np.arange(corners) + 0.5) * 2 * np.pi / corners
    radius = SIDE / 2 * (2**0.5 if corners == 4 else 1)
    outline = np.stack([x + radius * np.sin(angles), y + radius * np.cos(angles)], 1)
    ImageDraw.Draw(picture).polygon(outline.ravel().tolist(), tuple(colour.astype(int).tolist()))
    return concept, outline


def photograph(rng, portrait, random_labels):
    picture = backdrop(rng, *((LONG, SHORT) if portrait else (SHORT, LONG)))
    objects = []
    for half in (0, 1):
        along = half * LONG / 2 + rng.uniform(SIDE / 2, (LONG - SIDE) / 2)
        across = rng.uniform(SIDE / 2, SHORT - SIDE / 2)
        objects.append(
            place(picture, rng, *((across, along) if portrait else (along, across)), random_labels)
        )
    return picture, objects


def video(rng, frames, random_labels, step=8):
    """A camera that pans along a row of objects, which are there only while they are in full view.

    One that the frame cuts would need a label, and would truly differ from the whole ones.
    """
    empty = backdrop(rng, SHORT, LONG + step * frames)
    scene = empty.copy()
    row = [
        place(scene, rng, x, rng.uniform(SIDE / 2, SHORT - SIDE / 2), random_labels)
        for x in range(SIDE, scene.width - SIDE, SIDE + 10)
    ]
    for left in range(0, step * frames, step):
        moved = [(concept, outline - (left, 0)) for concept, outline in row]
        seen = [each for each in moved if each[1][:, 0].min() >= 0 and each[1][:, 0].max() <= LONG]
        frame = empty.crop((left, 0, left + LONG, SHORT))
        for _, outline in seen:
            x0, x1 = int(outline[:, 0].min()), int(outline[:, 0].max()) + 1
            frame.paste(scene.crop((left + x0, 0, left + x1, SHORT)), (x0, 0))
        yield frame, seen


def null_set(folder, seed=0, *, photographs=30, copies=1, frames=0, portraits=0.0, random_labels=False):
    """Writes a COCO data set and returns its label file. Each copy has its own brightness, within 5%."""
    rng, pictures = np.random.default_rng(seed), {}
    for _ in range(photographs):
        picture, objects = photograph(rng, rng.random() < portraits, random_labels)
        for _ in range(copies):
            copy = ImageEnhance.Brightness(picture).enhance(rng.uniform(0.95, 1.05))
            pictures[f"{rng.bytes(6).hex()}.jpg"] = copy, objects
    for number, frame in enumerate(video(rng, frames, random_labels) if frames else ()):
        pictures[f"drive_{number:04}.jpg"] = frame
    return write_coco(Path(folder), pictures)


def write_coco(folder, pictures, concepts=CONCEPTS):
    """`pictures` maps file names to a picture and its objects, each a concept's number and an outline."""
    images, annotations = [], []
    (folder / "images").mkdir(parents=True)
    for number, (name, (picture, objects)) in enumerate(pictures.items(), 1):
        picture.save(folder / "images" / name, quality=90)
        images.append({"id": number, "file_name": name, "height": picture.height, "width": picture.width})
        for concept, outline in objects:
            box = [*outline.min(0).tolist(), *np.ptp(outline, axis=0).tolist()]
            shape = {"segmentation": [outline.ravel().tolist()], "bbox": box, "iscrowd": 0}
            annotations.append(
                {"id": len(annotations) + 1, "image_id": number, "category_id": concept + 1, **shape}
            )
    categories = [{"id": number, "name": name} for number, name in enumerate(concepts, 1)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "instances.json").write_text(json.dumps(content))
    return folder / "instances.json"


def random_misses(labels, seed=0, share=0.3):
    """A detector's results that miss objects at random. Copies of an object are missed together."""
    rng, fate, results = np.random.default_rng(seed), {}, []
    for each in json.loads(labels.read_text())["annotations"]:
        if not fate.setdefault(round(each["bbox"][1], 6), rng.random() < share):
            results.append(
                {name: each[name] for name in ("image_id", "category_id", "bbox")} | {"score": 0.9}
            )
    return results


def false_findings(results, learnable=True):
    """The kinds of those findings that cannot be true of such data. The score itself is true."""
    true = {"no structure", *(("best layer", "worse layer") if learnable else ())}
    return [
        each.kind
        for each in results.findings
        if each.kind not in true and (each.basis != "predictions" or each.kind == "weak spot")
    ]
