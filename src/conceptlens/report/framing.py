"""Chooses the square of an image that shows a sample best."""

from collections.abc import Sequence

import numpy as np
from pandas import DataFrame

from conceptlens.findings.results import Results
from conceptlens.store.folder import StudyFolder

MARGIN = 1.25
SMALLEST = 48  # pixels: below it, an object means nothing without its surroundings
REACH = 2.2  # how much wider than the main object a square may be, to take in the others


def framed(folder: StudyFolder, results: Results, rows: Sequence[int]) -> DataFrame:
    """The samples of `rows`, with a column `window` of (x0, y0, x1, y1).

    A mask of many scattered objects would be specks, so the window keeps to the main one: the object that is
    labelled twice if there is one, and otherwise the largest that is no crowd.
    """
    samples = folder.samples.iloc[list(rows)]
    regions = folder.regions[folder.regions["key"].isin(samples["key"])]
    twice, keys = results.labelled_twice, folder.samples["key"]
    twice_rows = {
        (keys.iat[row], annotation)
        for side in ("", "other_")
        for row, annotation in zip(twice[f"{side}row"], twice[f"{side}annotation_id"], strict=True)
    }
    ranked = sorted(
        regions[["key", "annotation_id", "crowd", "area", "box"]].itertuples(),
        key=lambda each: ((each.key, each.annotation_id) in twice_rows, not each.crowd, each.area),
    )
    main = {each.key: each.box for each in ranked}
    windows = [window(each.box, main[each.key], (each.width, each.height)) for each in samples.itertuples()]
    return samples.assign(window=windows)


def window(box: Sequence[int], main: Sequence[int], size: tuple[int, int]) -> tuple[int, ...]:
    """A square inside an image of (width, height), as near the middle of `box` as holding `main` allows."""
    (start, end), (main_start, main_end) = np.reshape(box, (2, 2)), np.reshape(main, (2, 2))
    wanted = min(MARGIN * (end - start).max(), REACH * (main_end - main_start).max())
    side = int(min(max(wanted, SMALLEST), *size))
    centred = (main_start + main_end - side) / 2
    play = np.maximum(side - MARGIN * (main_end - main_start), 0) / 2
    corner = np.clip((start + end - side) / 2, centred - play, centred + play)
    corner = np.clip(corner.round(), 0, np.subtract(size, side)).astype(int)
    return (*corner.tolist(), *(corner + side).tolist())
