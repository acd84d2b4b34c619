"""What is searched for slices: a study's labelled objects, or its detections."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from conceptlens.failures.evaluation import BOX
from conceptlens.failures.slices.cases import Cases
from conceptlens.failures.slices.coordinates import Coordinates, coordinates
from conceptlens.failures.slices.looks import measure_looks
from conceptlens.failures.slices.traits import SliceTrait, trait_table
from conceptlens.failures.study import Judged
from conceptlens.failures.summary import TRAINING_SPLITS
from conceptlens.store.folder import StudyFolder


@dataclass(frozen=True, eq=False)
class Population:
    """The first `searched` lines of `table` are searched. The others are the training split's objects."""

    folder: StudyFolder
    judged: Judged
    table: (
        pd.DataFrame
    )  # `image`, `group`, `concept`, `area`, the box, and `row`, which is −1 without a sample
    searched: int
    seed: int

    def cases(self, failed: pd.Series) -> Cases:
        """`failed` is aligned with `table`."""
        lines = self.table.iloc[: self.searched]
        return Cases(
            failed.iloc[: self.searched].to_numpy(bool),
            self.concepts[: self.searched],
            lines["area"].to_numpy(float),
            pd.factorize(lines["group"])[0],
        )

    @cached_property
    def concepts(self) -> np.ndarray:
        return pd.factorize(self.table["concept"])[0]

    @cached_property
    def looks(self) -> pd.DataFrame:
        images = self.judged.truth.images
        return measure_looks(self.folder, dict(zip(images["image"], images["file"], strict=True)), self.table)

    @cached_property
    def traits(self) -> tuple[pd.DataFrame, dict[str, SliceTrait]]:
        return trait_table(self.table, self.looks, self.judged.truth, self.judged.evaluation.task)

    @cached_property
    def points(self) -> Coordinates:
        rows, layers = self.table["row"].to_numpy(), []
        for layer in self.folder.layers if (rows >= 0).any() else []:
            fits = self.folder.fits(layer)
            layers.append(np.where(((rows >= 0) & fits.ok[rows])[:, None], fits.vectors[rows], np.nan))
        areas = self.table["area"].to_numpy(float)
        return coordinates(layers, self.looks.to_numpy(), self.concepts, areas, self.seed)


def outside_training(images: pd.DataFrame) -> pd.Series:
    """A model has hardly any errors on its training images, so they count only if there are no others."""
    outside = ~images["split"].isin(TRAINING_SPLITS)
    return outside | (not outside.any())


def of_objects(folder: StudyFolder, judged: Judged, seed: int) -> Population:
    objects, regions = judged.evaluation.objects, judged.truth.regions
    objects = objects[outside_training(objects)]
    name = ["image", "concept", "annotation_id"]
    objects = objects.merge(regions.drop_duplicates(name)[[*name, "mask", "from_box"]], "left", name)
    images = judged.truth.images
    training = images.loc[
        images["split"].isin(TRAINING_SPLITS) & ~images["image"].isin(objects["image"]), "image"
    ]
    regions = regions[
        regions["image"].isin(training) & ~regions["crowd"] & regions["concept"].isin(objects["concept"])
    ]
    regions = regions.assign(row=folder.rows(regions["key"]))[
        [*name, "area", *BOX, "mask", "from_box", "row"]
    ]
    table = pd.concat([objects, regions], ignore_index=True) if len(regions) else objects
    return Population(folder, judged, table, len(objects), seed)


def of_detections(folder: StudyFolder, judged: Judged, seed: int) -> Population:
    """Those that count, but for wrong classes, which are the objects' confusions. They have no vectors."""
    evaluation = judged.evaluation
    images = evaluation.images[outside_training(evaluation.images)]
    counted = (evaluation.detections["score"] >= evaluation.min_score) & (evaluation.hits[:, 0] >= 0)
    counted &= evaluation.detections["error"].ne("class").fillna(True)
    table = evaluation.detections[counted].merge(images[["image", "group"]])
    sizes = judged.truth.images.set_index("image").loc[table["image"], ["width", "height"]].to_numpy(float)
    boxes = table[BOX].to_numpy(float)
    table = table.assign(area=((boxes[:, 2:] - boxes[:, :2]).clip(1) / sizes).prod(1), row=-1)
    return Population(folder, judged, table, len(table), seed)
