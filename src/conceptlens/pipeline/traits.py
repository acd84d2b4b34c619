"""What can be measured about samples, and which measures set some of them apart from others."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
from PIL import Image
from scipy.special import ndtr

from conceptlens.data import masks
from conceptlens.data.dataset import Unusable
from conceptlens.naming.crops import Crop
from conceptlens.store.folder import StudyFolder

ALPHA = 0.05
SMALLEST_AUC = 0.7
LOOKED_AT = 24  # samples of a group whose pixels are measured
SIDE = 32  # a mask's box is shrunk to this many pixels each way
HUES = {
    "red": 345,
    "orange": 15,
    "yellow": 45,
    "green": 70,
    "blue": 170,
    "purple": 260,
}  # from this degree on


@dataclass(frozen=True)
class Measure:
    less: str | None  # what a group with lower values is called, if that is worth saying
    more: str | None
    sentence: str  # takes the group's value
    form: str  # how a value is written
    step: float  # smaller differences are not worth a name
    ratio: bool = False  # whether `step` is a factor


MEASURES = {
    "area": Measure("small", "large", "{} of the image", ".1%", 1.5, ratio=True),
    "count": Measure("single", "several", "{} objects in the image", "g", 1),
    "aspect": Measure("tall", "wide", "{} times as wide as high", ".1f", 1.3, ratio=True),
    "x": Measure("on the left", "on the right", "centred at {} of the width", ".0%", 0.2),
    "y": Measure("high in the image", "low in the image", "centred {} of the way down", ".0%", 0.2),
    "edge": Measure(None, "at the edge", "{} touch the border", ".0%", 0.4),
    "brightness": Measure("dark", "bright", "brightness {}", ".0%", 0.15),
    **{hue: Measure(None, hue, "{} of the pixels", ".0%", 0.3) for hue in HUES},
}


@dataclass(frozen=True)
class Trait:
    label: str  # "small"
    text: str  # "small: 0.4% of the image, against 6.0%"
    auc: float  # how often a member is more so than one of the others; 0.5 is chance


def traits(folder: StudyFolder, members: np.ndarray, others: np.ndarray) -> list[Trait]:
    """The measures in which the rows `members` differ from `others` beyond doubt, clearest first."""
    inside, outside = (_measure(folder, rows) for rows in (members, others))
    measures = dict(MEASURES)
    for concept, here, there in _company(folder, members, others):
        inside[f"with {concept}"], outside[f"with {concept}"] = here, there
        measures[f"with {concept}"] = Measure(None, f"with {concept}", "in {} of the images", ".0%", 0.4)
    tests = len(MEASURES) + folder.samples["concept"].nunique()
    found = (
        _compare(each, inside[name].dropna(), outside[name].dropna(), tests)
        for name, each in measures.items()
    )
    return sorted(filter(None, found), key=lambda trait: -trait.auc)


def _compare(measure: Measure, inside: pd.Series, outside: pd.Series, tests: int) -> Trait | None:
    """Mann and Whitney's test, corrected for the number of tests."""
    ranks = pd.concat([inside, outside]).rank().to_numpy()
    if inside.empty or outside.empty or not ranks.std():
        return None
    auc = 0.5 + (ranks[: len(inside)].mean() - ranks.mean()) / len(outside)
    error = ranks.std() / np.sqrt(len(inside) * len(outside) * (len(ranks) - 1))
    label, auc = (measure.more, auc) if auc > 0.5 else (measure.less, 1 - auc)
    own, other = (float(each.mean() if each.dtype == bool else each.median()) for each in (inside, outside))
    step = max(own, other) / min(own, other) if measure.ratio else abs(own - other)
    if (
        not label
        or auc < SMALLEST_AUC
        or step < measure.step
        or 2 * ndtr((0.5 - auc) / error) * tests > ALPHA
    ):
        return None
    sentence = measure.sentence.format(format(own, measure.form))
    return Trait(label, f"{label}: {sentence}, against {other:{measure.form}}", float(auc))


def _measure(folder: StudyFolder, rows: np.ndarray) -> pd.DataFrame:
    samples = folder.samples.iloc[rows].reset_index()
    x0, y0, x1, y1 = np.stack(samples["box"]).T
    height, width = samples["height"], samples["width"]
    geometry = {
        "area": samples["area"],
        "count": samples["annotation_ids"].map(len),
        "aspect": (x1 - x0) / (y1 - y0),
        "x": (x0 + x1) / 2 / width,
        "y": (y0 + y1) / 2 / height,
        "edge": np.minimum.reduce([x0 / width, y0 / height, 1 - x1 / width, 1 - y1 / height]) < 0.01,
    }
    with ThreadPoolExecutor(4) as pool:
        colours = list(pool.map(lambda row: _colours(folder, row), rows[:LOOKED_AT]))
    return pd.DataFrame(geometry).join(pd.DataFrame(colours, columns=["brightness", *HUES], dtype=float))


def _colours(folder: StudyFolder, row: int) -> dict[str, float]:
    """The brightness under the mask, and each hue's share. Nothing, if the image cannot be read."""
    sample = folder.samples.iloc[row]
    x0, y0, x1, y1 = box = tuple(sample["box"].tolist())
    crop = Crop(
        folder.image_path(row), sample["digest"], (sample["height"], sample["width"]), box, sample["upright"]
    )
    try:
        image = crop.read(SIDE).resize((SIDE, SIDE), Image.Resampling.BOX)
    except Unusable:
        return {}
    mask = Image.fromarray(masks.decode(folder.mask(row))[y0:y1, x0:x1]).convert("F")
    weights = np.asarray(mask.resize(image.size, Image.Resampling.BOX))
    hue, saturation, value = np.asarray(image.convert("HSV")).transpose(2, 0, 1) / 255
    names, starts = zip(*sorted(HUES.items(), key=lambda item: item[1]), strict=True)
    nearest = (np.searchsorted(starts, hue * 360, side="right") - 1) % len(names)
    vivid = (saturation > 0.5) & (value > 0.35)
    shares = {
        name: np.average(vivid & (nearest == place), weights=weights) for place, name in enumerate(names)
    }
    return {"brightness": np.average(np.asarray(image.convert("L")) / 255, weights=weights), **shares}


def _company(
    folder: StudyFolder, members: np.ndarray, others: np.ndarray
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """For each other concept that is often in the members' images, which members and others have it."""
    images, concepts = folder.samples["image"], folder.samples["concept"]
    own = set(concepts.iloc[members])
    beside = folder.samples[images.isin(images.iloc[members])].drop_duplicates(["image", "concept"])
    for concept, count in beside["concept"].value_counts().items():
        if concept not in own and count >= 0.4 * images.iloc[members].nunique():
            has = images[concepts == concept]
            yield concept, images.iloc[members].isin(has).to_numpy(), images.iloc[others].isin(has).to_numpy()
