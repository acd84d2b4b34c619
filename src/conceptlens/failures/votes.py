"""The class that the predictions give each labelled object, as `pairing` takes it.

Here the classes are still the model's own numbers or names, in the column `output`. A vote also has the
object's `image` and `concept`, and the `score` with which the class was given.
"""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from conceptlens.failures.scores import pixels
from conceptlens.failures.scores.matching import surest_on_each_object
from conceptlens.failures.truth import Truth

MASKS_READ = 64  # enough to tell numberings apart


def of_classes(truth: Truth, table: pd.DataFrame) -> pd.DataFrame:
    return truth.regions[["image", "concept"]].merge(table[["image", "output", "score"]], on="image")


def of_boxes(truth: Truth, table: pd.DataFrame) -> pd.DataFrame:
    """That of the surest detection on the object, for the objects that have one."""
    pairs = surest_on_each_object(truth.regions, table)
    surest = table[["image", "output", "score"]].iloc[pairs["detection"]].reset_index(drop=True)
    return surest.assign(concept=truth.regions["concept"].to_numpy()[pairs["label"]])


def of_masks(truth: Truth, images: Sequence[str], read: Callable[[str], np.ndarray]) -> pd.DataFrame:
    """That of most of the object's pixels, with their share as its score."""
    some = truth.within(frozenset(images[:: max(1, len(images) // MASKS_READ)]))
    sizes, votes = some.images.set_index("image")[["height", "width"]], []
    for image, regions in some.regions.groupby("image"):
        ids = pixels.resized(read(image), *sizes.loc[image]).ravel(order="F")
        for concept, mask in zip(regions["concept"], regions["mask"], strict=True):
            outputs, counts = np.unique(ids[pixels.positions(mask)], return_counts=True)
            votes.append((image, concept, int(outputs[counts.argmax()]), counts.max() / counts.sum()))
    return pd.DataFrame(votes, columns=["image", "concept", "output", "score"])
