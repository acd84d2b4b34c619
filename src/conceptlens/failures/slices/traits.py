"""The traits that can define or describe a slice: looks, shape, place, company and metadata."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PureWindowsPath

import numpy as np
import pandas as pd

from conceptlens.data import masks
from conceptlens.failures.evaluation import BOX, Task
from conceptlens.failures.truth import Truth, with_sizes
from conceptlens.naming.colours import HUES

# For each measure of `appearance`: the word for little of it, and for much. None where that is no trait.
ADJECTIVES = {
    "brightness": ("dark", "bright"),
    "contrast": ("low-contrast", "high-contrast"),
    "colour": ("colourless", "colourful"),
    "detail": ("plain", "cluttered"),
    "sharpness": ("blurred", "finely textured"),
    "highlights": ("underexposed", None),
    "shadows": (None, "washed-out"),
    "grain": (None, "grainy"),
    **{hue: (None, hue) for hue in HUES},
}
OF_OBJECTS = {"object": "that are {}", "surroundings": "in {} surroundings", "image": "in {} images"}
OF_IMAGES = {
    "object": "that are {} in the middle",
    "surroundings": "with a {} border",
    "image": "that are {}",
}
MOST_VALUES = 30  # of companions, folders and the like: the commonest
FEWEST_IMAGES = 8  # that have such a value


@dataclass(frozen=True)
class SliceTrait:
    phrase: str  # it follows "objects" in a sentence, and is the name of the trait's column
    measure: str | None = None  # None for a trait that holds or does not
    sign: int = 1  # the column is the measure times this

    def above(self, threshold: float) -> str | None:
        """A cut through the column, in terms of the measure."""
        side = "over" if self.sign > 0 else "at most"
        return self.measure and f"{self.measure} {side} {self.sign * threshold:.3g}"


Column = tuple[SliceTrait, np.ndarray]


def trait_table(
    table: pd.DataFrame, looks: pd.DataFrame, truth: Truth, task: Task
) -> tuple[pd.DataFrame, dict[str, SliceTrait]]:
    """A column for each trait that varies among the lines of `table`, and the traits by their columns."""
    images = truth.images.set_index("image").loc[table["image"]]
    columns = [*of_looks(looks, task), *_of_metadata(images)]
    if task != "classification":
        columns += [*_of_boxes(table, images), *_of_company(table, truth, task)]
    varying = [(trait, values) for trait, values in columns if pd.Series(values).nunique() > 1]
    values = pd.DataFrame(
        {trait.phrase: each for trait, each in varying}, range(len(table)), dtype=np.float32
    )
    return values, {trait.phrase: trait for trait, _ in varying}


def of_looks(looks: pd.DataFrame, task: Task) -> Iterator[Column]:
    phrases = OF_IMAGES if task == "classification" else OF_OBJECTS
    for measure, values in looks.items():
        part, quality = measure.split()
        for sign, adjective in zip((-1, 1), ADJECTIVES[quality], strict=True):
            if adjective:
                phrase = phrases[part].format(adjective).replace(" a orange", " an orange")
                yield SliceTrait(phrase, measure, sign), sign * values.to_numpy()


def _both_ways(measure: str, values: np.ndarray, little: str, much: str) -> Iterator[Column]:
    yield SliceTrait(little, measure, -1), -values
    yield SliceTrait(much, measure), values


def _of_boxes(table: pd.DataFrame, images: pd.DataFrame) -> Iterator[Column]:
    boxes, extent = table[BOX].to_numpy(float), images[["width", "height"]].to_numpy(float)
    width, height = np.maximum(boxes[:, 2:] - boxes[:, :2], 1).T
    x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2 / extent).T
    yield from _both_ways("width over height", width / height, "that are narrow", "that are wide")
    yield from _both_ways("place from left to right", x, "on the left", "on the right")
    yield from _both_ways("place from top to bottom", y, "high in the image", "low in the image")
    yield SliceTrait("at the image's edge"), np.hstack([boxes[:, :2], extent - boxes[:, 2:]]).min(1) < 2
    if "from_box" in table and not table["from_box"].any():
        filled = table["area"].to_numpy(float) * extent.prod(1) / (width * height)
        yield SliceTrait("that fill little of their box", "share of the box filled", -1), -filled


def _of_company(table: pd.DataFrame, truth: Truth, task: Task) -> Iterator[Column]:
    present = truth.regions[["image", "concept"]].drop_duplicates()
    for concept in _commonest(present["concept"]):
        beside = table["image"].isin(present.loc[present["concept"] == concept, "image"])
        yield SliceTrait(f"in images with `{concept}`"), (beside & (table["concept"] != concept)).to_numpy()
    if task != "detection":
        return
    counts = table["image"].map(truth.regions["image"].value_counts()).fillna(0).to_numpy(float)
    yield SliceTrait("in crowded images", "labelled objects in the image"), counts
    if "mask" in table:  # not for detections, of which those that overlap are duplicates by definition
        overlaps, boxes = np.zeros(len(table)), with_sizes(table[BOX].to_numpy(float))
        for lines in table.groupby(["image", "concept"]).indices.values():
            if len(lines) > 1:
                ious = masks.coco.iou(boxes[lines], boxes[lines], [0] * len(lines))
                overlaps[lines] = (ious - np.eye(len(lines))).max(1)
        yield SliceTrait("that overlap another of their concept", "IoU of the two boxes"), overlaps


def _of_metadata(images: pd.DataFrame) -> Iterator[Column]:
    """`images` has a line for each object, and the image's name as its index."""
    names = images.index.to_series().str.replace("\\", "/").str.rpartition("/")
    attributes = {
        "from the folder `{}`": names[0].map(lambda folder: PureWindowsPath(folder).name),
        "from files named `{}…`": names[2].str.extract(r"^([^_-]+[_-])")[0],
        "in the split `{}`": images["split"],
        "at a resolution of {}": images["width"].astype(str) + "×" + images["height"].astype(str),
    }
    once = ~images.index.duplicated()
    for phrase, values in attributes.items():
        for value in filter(None, _commonest(values[once])):
            yield SliceTrait(phrase.format(value)), (values == value).to_numpy(bool, na_value=False)
    yield SliceTrait("in portrait format"), (images["height"] > images["width"]).to_numpy()


def _commonest(values: pd.Series) -> list[str]:
    counts = values.value_counts().head(MOST_VALUES)
    return counts.index[counts >= FEWEST_IMAGES].tolist()
