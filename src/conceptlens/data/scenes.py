"""Draws the demo's scenes, and labels them with three things planted.

- `apple` has two sub-concepts, red and green.
- `crate` and `parcel` are drawn alike, so that no model can tell them apart.
- A few objects carry another concept's label.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageDraw

from conceptlens.data import masks
from conceptlens.outputs import Output

HEIGHT, WIDTH, SKY = 256, 288, 48
LABELS = "instances.json"
SPRITE = 200  # objects are drawn on a square of this side, then scaled
CONCEPTS = ("apple", "crate", "parcel", "house", "star", "tree", "fish")
WRONG_LABELS = (("star", "tree"), ("house", "fish"), ("tree", "house"), ("fish", "star"))
Pen = ImageDraw.ImageDraw


@dataclass
class Planted:
    labels: Path
    green_apples: set[int] = field(default_factory=set)  # annotation ids
    wrong_labels: dict[int, str] = field(default_factory=dict)  # annotation id → the true concept


def _apple(pen: Pen, colour: str = "#d2202a") -> None:
    pen.line([(100, 60), (108, 12)], "#5a3a1c", 9)
    pen.ellipse((12, 42, 128, 192), colour)
    pen.ellipse((72, 42, 188, 192), colour)
    pen.ellipse((40, 70, 60, 104), "#fff6e8")
    pen.ellipse((108, 14, 158, 40), "#2c7a2c")


def _green_apple(pen: Pen) -> None:
    _apple(pen, "#8fd12a")


def _box(pen: Pen) -> None:
    pen.rectangle((14, 30, 186, 184), "#c08a4a", "#6b4420", 9)
    pen.line([(14, 30), (186, 184)], "#6b4420", 9)
    pen.line([(14, 184), (186, 30)], "#6b4420", 9)


def _house(pen: Pen) -> None:
    pen.rectangle((28, 88, 172, 194), "#f4efe2", "#55504a", 4)
    pen.polygon([(4, 92), (100, 8), (196, 92)], "#4a4f63")
    pen.rectangle((50, 126, 86, 192), "#7a3b22")
    pen.rectangle((110, 116, 152, 156), "#4c9bd8", "#33302c", 4)


def _star(pen: Pen) -> None:
    angles, radii = np.arange(10) * np.pi / 5, np.tile([98, 42], 5)
    corners = np.stack([100 + radii * np.sin(angles), 106 - radii * np.cos(angles)], 1)
    pen.polygon(corners.ravel().tolist(), "#ffd21f", "#c98a00", 4)


def _tree(pen: Pen) -> None:
    pen.rectangle((88, 160, 112, 198), "#5a3a1c")
    for top, half in ((70, 88), (36, 68), (2, 46)):
        pen.polygon(
            [(100 - half, top + half + 10), (100, top), (100 + half, top + half + 10)],
            "#14572e",
            "#0a331a",
            3,
        )


def _fish(pen: Pen) -> None:
    pen.polygon([(130, 100), (198, 48), (198, 152)], "#1c48a8")
    pen.ellipse((2, 48, 158, 152), "#2f6fe0")
    for x in (62, 88, 114):
        pen.arc((x - 40, 54, x + 8, 146), -60, 60, "#cfe4ff", 6)
    pen.ellipse((24, 80, 46, 102), "black", "white", 5)


DRAW: dict[str, Callable[[Pen], None]] = dict(
    zip(CONCEPTS, (_apple, _box, _box, _house, _star, _tree, _fish), strict=True)
)


def _landscape(rng: np.random.Generator) -> Image.Image:
    sky, ground = rng.normal([[196, 216, 232], [206, 204, 172]], 4)
    hills = SKY * 0.6 + 8 * np.sin(np.arange(WIDTH) / 46 + rng.uniform(0, 6))
    rows = np.arange(HEIGHT)[:, None, None]
    pixels = np.where(rows < hills[:, None], sky, ground) + 10 * (0.5 - rows / HEIGHT)
    return Image.fromarray((pixels + rng.normal(0, 3, (HEIGHT, WIDTH, 1))).clip(0, 255).astype(np.uint8))


def _place(
    scene: Image.Image, draw: Callable[[Pen], None], corner: int, rng: np.random.Generator
) -> np.ndarray:
    """Pastes a slightly warped and stained object into a quarter of the ground, and returns its mask."""
    sprite = Image.new("RGBA", (SPRITE, SPRITE))
    draw(ImageDraw.Draw(sprite))
    side = int(np.clip(rng.normal(86, 5), 70, 100))
    warp = np.array([0, 0, 0, 1, 1, 1, 1, 0]) * SPRITE + rng.normal(0, 9, 8)
    sprite = sprite.transform(sprite.size, Image.Transform.QUAD, warp.tolist()).resize((side, side))
    stains = Image.fromarray(rng.normal(225, 22, (5, 5, 3)).clip(0, 255).astype(np.uint8))
    sprite = ImageChops.multiply(sprite, stains.resize(sprite.size).convert("RGBA"))
    x = corner % 2 * WIDTH // 2 + int(rng.integers(WIDTH // 2 - side))
    y = SKY + corner // 2 * (HEIGHT - SKY) // 2 + int(rng.integers((HEIGHT - SKY) // 2 - side))
    scene.paste(sprite, (x, y), sprite)
    mask = np.zeros((HEIGHT, WIDTH), bool)
    mask[y : y + side, x : x + side] = np.asarray(sprite.getchannel("A")) >= 128
    return mask


def draw_scenes(folder: Path | str, count: int = 140, seed: int = 0, *, overwrite: bool = False) -> Planted:
    """Writes `images/` and a COCO file, `instances.json`."""
    folder = Path(folder)
    rng, planted = np.random.default_rng(seed), Planted(folder / LABELS)
    labels = Output(planted.labels, (".json",), overwrite)
    annotations: list[dict[str, object]] = []
    images, wrong = [], dict(WRONG_LABELS)
    for number in range(1, count + 1):
        scene = _landscape(rng)
        shown = [str(each) for each in rng.permutation(CONCEPTS)]
        shown.remove(max("crate", "parcel", key=shown.index))
        for concept, corner in zip(shown[:3], rng.permutation(4).tolist(), strict=False):
            identifier, draw, label = len(annotations) + 1, DRAW[concept], concept
            if concept == "apple" and rng.random() < 0.5:
                draw = _green_apple
                planted.green_apples.add(identifier)
            if number % 7 == 0 and wrong.get(concept, concept) not in shown[:3]:
                label, planted.wrong_labels[identifier] = wrong.pop(concept), concept
            mask = masks.encode(_place(scene, draw, corner, rng))
            x0, y0, x1, y1 = masks.box(mask)
            annotations.append(
                {
                    "id": identifier,
                    "image_id": number,
                    "category_id": CONCEPTS.index(label) + 1,
                    "segmentation": {"size": mask["size"], "counts": mask["counts"].decode()},
                    "bbox": [x0, y0, x1 - x0, y1 - y0],
                    "area": masks.area(mask),
                    "iscrowd": 0,
                }
            )
        images.append({"id": number, "file_name": f"scene-{number:03}.jpg", "height": HEIGHT, "width": WIDTH})
        with Output(
            folder / "images" / f"scene-{number:03}.jpg", (".jpg",), overwrite
        ).writing() as temporary:
            scene.save(temporary, "JPEG", quality=92)
    categories = [{"id": number, "name": name} for number, name in enumerate(CONCEPTS, 1)]
    with labels.writing() as temporary:
        temporary.write_text(
            json.dumps({"images": images, "annotations": annotations, "categories": categories})
        )
    return planted
