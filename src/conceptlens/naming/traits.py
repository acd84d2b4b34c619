"""What can be measured about samples, and which measures set some of them apart from others."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from conceptlens.naming.colours import HUES, colours
from conceptlens.stats.indexing import first_of_each
from conceptlens.stats.significance import ANSWER, significant
from conceptlens.store.folder import StudyFolder

SMALLEST_AUC = 0.7
LOOKED_AT = 20  # samples of a group whose pixels are measured


@dataclass(frozen=True)
class Measure:
    less: str | None  # what a group with lower values is called, or None if it gets no name
    more: str
    sentence: str  # takes the group's value
    form: str  # how a value is written
    step: float  # smaller differences get no name
    ratio: bool = False  # whether `step` is a factor


# Of measures that do equally well, the earlier one gives the name.
MEASURES = {
    "area": Measure("small", "large", "{} of the image", ".1%", 1.5, ratio=True),
    **{hue: Measure(None, hue, "{} of the pixels", ".0%", 0.3) for hue in HUES},
    "brightness": Measure("dark", "bright", "brightness {}", ".0%", 0.15),
    "count": Measure("single", "several", "{} in the image", "g", 1),
    "aspect": Measure("tall", "wide", "{} times as wide as high", ".1f", 1.3, ratio=True),
    "x": Measure("on the left", "on the right", "centred {} of the way across", ".0%", 0.2),
    "y": Measure("high in the image", "low in the image", "centred {} of the way down", ".0%", 0.2),
    "edge": Measure(None, "at the edge", "{} touch the border", ".0%", 0.4),
}
COMPANY = 0.4  # the step of `with …`


@dataclass(frozen=True)
class Trait:
    label: str  # "small"
    text: str  # "small: 0.4% of the image, against 6.0%"
    auc: float  # how often a member is more so than one of the others; 0.5 is chance


class Traits:
    """Compares sets of rows. Of each of `sets`, the first few have their pixels measured.

    `groups` has each sample's group of images.
    """

    def __init__(self, folder: StudyFolder, sets: Sequence[np.ndarray], groups: np.ndarray) -> None:
        self.groups = groups
        looked_at = np.unique(np.concatenate([self._independent(rows)[:LOOKED_AT] for rows in sets]))
        self.values = _geometry(folder.samples).join(colours(folder, looked_at))
        self.images = pd.factorize(folder.samples["image"])[0]
        self.labels, self.concepts = pd.factorize(folder.samples["concept"])
        self.holds = np.zeros((self.images.max() + 1, len(self.concepts)), bool)
        self.holds[self.images, self.labels] = True

    def between(self, members: np.ndarray, others: np.ndarray) -> list[Trait]:
        """The measures in which `members` differ from `others` beyond doubt, clearest first."""
        members, others = self._independent(members), self._independent(others)
        if not len(members) or not len(others):
            return []
        tests = len(MEASURES) + len(self.concepts) - 1
        return _clearest_first(_compare(*each, tests) for each in self._measured(members, others))

    def _independent(self, rows: np.ndarray) -> np.ndarray:
        """The first row of each group, since its others are no further evidence."""
        return rows[first_of_each(self.groups[rows])]

    def _measured(
        self, members: np.ndarray, others: np.ndarray
    ) -> Iterator[tuple[Measure, np.ndarray, np.ndarray]]:
        for name, measure in MEASURES.items():
            values = self.values[name].to_numpy()
            inside, outside = values[members], values[others]
            yield measure, inside[~np.isnan(inside)], outside[~np.isnan(outside)]
        inside, outside = self.holds[self.images[members]], self.holds[self.images[others]]
        for label in np.flatnonzero(inside.mean(0) >= COMPANY):
            measure = Measure(None, f"with {self.concepts[label]}", "in {} of the images", ".0%", COMPANY)
            yield measure, inside[:, label], outside[:, label]


def differences(inside: pd.DataFrame, outside: pd.DataFrame) -> list[Trait]:
    """The same as `Traits.between` for two tables whose columns are `MEASURES`."""
    tests = len(inside.columns)
    return _clearest_first(
        _compare(MEASURES[name], inside[name].to_numpy(), outside[name].to_numpy(), tests) for name in inside
    )


def _clearest_first(found: Iterable[Trait | None]) -> list[Trait]:
    return sorted(filter(None, found), key=lambda trait: -round(trait.auc, 2))


def _geometry(samples: pd.DataFrame) -> pd.DataFrame:
    x0, y0, x1, y1 = np.stack(samples["box"]).T / np.tile(samples[["width", "height"]].to_numpy().T, (2, 1))
    count = samples["annotation_ids"].map(len)
    return pd.DataFrame(
        {
            "area": samples["area"],
            "count": count,
            "aspect": ((x1 - x0) / (y1 - y0) * samples["width"] / samples["height"]).where(count == 1),
            "x": (x0 + x1) / 2,
            "y": (y0 + y1) / 2,
            "edge": np.minimum.reduce([x0, y0, 1 - x1, 1 - y1]) < 0.01,
        }
    )


def _compare(measure: Measure, inside: np.ndarray, outside: np.ndarray, tests: int) -> Trait | None:
    """Mann and Whitney's test, with Bonferroni's correction for `tests`."""
    from scipy.stats import mannwhitneyu  # a slow import, which commands that name nothing do without

    if not len(inside) or not len(outside) or np.ptp(np.concatenate([inside, outside]).astype(float)) == 0:
        return None
    test = mannwhitneyu(
        inside.astype(float), outside.astype(float), use_continuity=False, method="asymptotic"
    )
    auc = test.statistic / (len(inside) * len(outside))
    label, auc = (measure.more, auc) if auc > 0.5 else (measure.less, 1 - auc)
    own, other = (float(each.mean() if each.dtype == bool else np.median(each)) for each in (inside, outside))
    step = max(own, other) / min(own, other) if measure.ratio else abs(own - other)
    if not label or auc < SMALLEST_AUC or step < measure.step or not significant(test.pvalue, ANSWER, tests):
        return None
    sentence = measure.sentence.format(format(own, measure.form))
    return Trait(label, f"{label}: {sentence}, against {other:{measure.form}}", float(auc))
