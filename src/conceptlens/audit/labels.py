"""A study's labels as arrays, and the way back from their places to suspects."""

from collections.abc import Sequence
from functools import cached_property
from heapq import heappushpop
from typing import Any

import numpy as np
import pandas as pd

from conceptlens.analysis.space import Spaces
from conceptlens.audit.result import Action, Kind, Suspect, suspect_id
from conceptlens.audit.scenes import FOLDS
from conceptlens.data.dataset import Box
from conceptlens.stats.indexing import members

LIKELY = 0.8  # the score from which a suspect is likely
LISTED = 0.005  # and from which it is listed at all
FEWEST = 20  # suspects that are listed whatever their scores, as a place to start


class Shortlist:
    """Lets scores through that are high enough to be listed, or among the `FEWEST` highest so far."""

    def __init__(self) -> None:
        self._highest = [0.0] * FEWEST

    def admits(self, score: float) -> bool:
        return heappushpop(self._highest, score) < score or score >= LISTED


def below_likely(score: float) -> float:
    """Lowers high scores until they are not likely, and keeps their order."""
    return min(score, 0.45 * score + 0.33)


def as_box(values: Sequence[float] | np.ndarray) -> Box:
    x0, y0, x1, y1 = (round(float(value), 2) for value in values)
    return x0, y0, x1, y1


class StudyLabels:
    """A "label" is a position in `folder.regions`, and an "image" one in `folder.images`."""

    def __init__(self, spaces: Spaces) -> None:
        self.spaces, self.folder = spaces, spaces.folder
        self.regions, self.images = self.folder.regions, self.folder.images
        self.concepts, names = pd.factorize(self.regions["concept"], sort=True)
        self.names: list[str] = names.tolist()
        self.image_of = self.folder.image_numbers(self.regions["image"])
        self.in_image = members(
            np.where(self.image_of < 0, len(self.images), self.image_of), len(self.images)
        )
        self.boxes = np.reshape(self.regions["box"].tolist(), (-1, 4)).astype(float)  # in pixels
        self.extents = self.images[["width", "height", "width", "height"]].to_numpy(float)
        #: Crowds and empty masks are not judged.
        self.judged = ((self.regions["row"] >= 0) & ~self.regions["crowd"]).to_numpy()
        self._ids = self.regions["annotation_id"].tolist()

    def judged_in(self, image: int) -> np.ndarray:
        return self.in_image[image][self.judged[self.in_image[image]]]

    def shares(self, labels: np.ndarray) -> np.ndarray:
        """Their boxes as shares of the image's sides."""
        return (self.boxes[labels] / self.extents[self.image_of[labels]]).clip(0, 1)

    @cached_property
    def folds(self) -> np.ndarray:
        """Each image's. Groups are dealt out in the order of their content, those with labels first."""
        groups = self.spaces.image_groups.group
        order = np.lexsort((self.images["digest"].to_numpy(str), ~np.isin(groups, self.labelled_groups)))
        turn = np.empty(groups.max() + 1, int)
        turn[pd.unique(groups[order])] = np.arange(len(turn))
        return turn[groups] % FOLDS

    @cached_property
    def labelled_groups(self) -> np.ndarray:
        return np.unique(self.spaces.image_groups.group[self.image_of[self.judged]])

    @cached_property
    def group_counts(self) -> np.ndarray:
        """For each concept, the groups of images that show it."""
        pairs = np.column_stack([self.concepts, self.spaces.image_groups.group[self.image_of]])[self.judged]
        return np.bincount(np.unique(pairs, axis=0)[:, 0], minlength=len(self.names))

    @cached_property
    def families(self) -> np.ndarray:
        """Each concept's supercategory as a number. A concept without one is alone in its own."""
        known = self.folder.data.supercategories
        return pd.factorize(
            pd.Series([("in", known[n]) if known.get(n) else ("alone", n) for n in self.names])
        )[0]

    def suspect(
        self,
        kind: Kind,
        action: Action,
        image: int,
        labels: Sequence[int | np.integer] | np.ndarray,
        score: float,
        *,
        suggested: int | None = None,
        box: np.ndarray | None = None,
        may_be_likely: bool = True,
        **more: Any,
    ) -> Suspect:
        """About these labels, or about an object that has none. `box` is the proposed one, in pixels."""
        name, content = self.images["image"].iat[image], self.images["digest"].iat[image]
        about = [(self.names[self.concepts[label]], as_box(self.boxes[label])) for label in labels]
        proposed = None if suggested is None else self.names[suggested]
        own = None
        if about:
            corners = self.boxes[np.asarray(labels)]
            own = as_box([*corners[:, :2].min(0), *corners[:, 2:].max(0)])
        shown = own if box is None else as_box(box)
        assert shown is not None
        if not about or action == "repaint":
            about.append((proposed or "", shown))
        if not may_be_likely:
            score = below_likely(score)
        score = round(float(score), 6)
        return Suspect(
            suspect_id(kind, name, content, about),
            kind,
            name,
            tuple(self._ids[label] for label in labels),
            about[0][0],
            proposed,
            shown,
            score,
            score >= LIKELY,
            action,
            labelled_box=own,
            **more,
        )
