"""Retrieval by example: the samples nearest to one of the study's, or to a region of any image."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from conceptlens.analysis.space import Space
from conceptlens.analysis.tables import identified
from conceptlens.data import masks
from conceptlens.data.dataset import Rle
from conceptlens.data.images import file_digest, image_sizes
from conceptlens.data.text import clean_name
from conceptlens.errors import ConceptLensError, unknown
from conceptlens.store.folder import StudyFolder

Mask = Path | str | np.ndarray


def image_rows(folder: StudyFolder, image: Path | str) -> np.ndarray:
    """The samples of an image, given as its name in the labels, as a file, or as the end of its name."""
    samples, name = folder.samples, Path(image).as_posix()
    found = samples["image"] == name
    if Path(image).is_file():  # then its content decides: another file may have a study image's name
        copies = samples["digest"] == file_digest(image)
        named = copies & (found | samples["image"].str.endswith(Path(image).name))
        return np.flatnonzero(named if named.any() else copies)
    if not found.any():
        found = samples["image"].str.endswith(f"/{name}")
    if len(names := samples["image"][found].unique()) > 1:
        raise ConceptLensError(
            f"Several images are named {name}: {', '.join(names[:5])}. Give its folder too."
        )
    if not len(names):
        raise unknown("image", name, samples["image"].unique()[:5000])
    return np.flatnonzero(found)


def sample_row(
    folder: StudyFolder, image: Path | str, concept: str | None, annotation: int | str | None
) -> int:
    """Of several objects of the concept, the one with the annotation id, or else the largest."""
    rows = image_rows(folder, image)
    if not len(rows):
        raise ConceptLensError(f"{image} is not in the study. Mark the object with --mask or --box.")
    here = folder.samples.iloc[rows]
    shown = ", ".join(here["concept"].unique())
    if concept is not None:
        here = here[here["concept"] == clean_name(concept)]
        if here.empty:
            raise ConceptLensError(f"{image} has no sample of {concept!r}. It has: {shown}.")
    if annotation is not None:
        ids = {str(each): row for row, all_ids in here["annotation_ids"].items() for each in all_ids}
        if str(annotation) not in ids:
            raise unknown("annotation id", str(annotation), ids)
        return ids[str(annotation)]
    if here["concept"].nunique() > 1:
        raise ConceptLensError(f"Name one of the concepts in {image}: {shown}.")
    return here["area"].idxmax()


def similar_to_sample(space: Space, row: int, top: int) -> pd.DataFrame:
    fits, spaces = space.folder.fits(space.layer), space.spaces
    if fits.status[row] != "ok":
        raise ConceptLensError(
            f"This sample's fit failed in {space.layer} ({fits.status[row]}). Try another --layer."
        )
    own = spaces.groups[[row]] if spaces.exclude_same_image else np.array([row])
    return _nearest(space, fits.vectors[row], top, (own, space.kept_apart))


def similar_to_vector(space: Space, vector: np.ndarray, image: Path | str, top: int) -> pd.DataFrame:
    """The samples nearest to the LoCE of a region in `image`."""
    rows = image_rows(space.folder, image)
    hidden = len(rows) and space.spaces.exclude_same_image
    return _nearest(space, vector, top, (space.spaces.groups[rows[:1]], space.groups) if hidden else None)


def marked_region(
    folder: StudyFolder, image: Path | str, mask: Mask | None, box: Sequence[float] | None
) -> tuple[Path, Rle]:
    """The file of an image, which may be one of the study's by name, and the region that is marked in it."""
    path = Path(image) if Path(image).is_file() else folder.image_path(image_rows(folder, image)[0])
    return path, _region(mask, box, image_sizes(path)[0])


def _region(mask: Mask | None, box: Sequence[float] | None, size: tuple[int, int]) -> Rle:
    if mask is None and box is None:
        return masks.from_box((0, 0, size[1], size[0]), size)
    if box is not None:
        if mask is not None:
            raise ConceptLensError("Give a mask or a box, not both.")
        if len(box) != 4 or not (all(map(math.isfinite, box)) and box[0] < box[2] and box[1] < box[3]):
            raise ConceptLensError(
                f"A box is x0,y0,x1,y1 in pixels, with x0 < x1 and y0 < y1, not {list(box)}."
            )
        return masks.from_box(box, size)
    if isinstance(mask, Path | str):
        return masks.read_mask(mask, size)
    array = np.asarray(mask)
    if array.shape != size:
        raise ConceptLensError(f"The mask has the shape {array.shape}, and the image {size}.")
    return masks.encode(array > 0)


def _nearest(
    space: Space, vector: np.ndarray, top: int, groups: tuple[np.ndarray, np.ndarray] | None
) -> pd.DataFrame:
    found, distances = space.bank.nearest(
        vector[None], max(1, min(top, len(space))), groups, space.spaces.adjacent
    )
    table = pd.DataFrame({"row": space.rows[found[found >= 0]], "distance": distances[found >= 0]})
    return identified(space.folder, table.assign(layer=space.layer))
