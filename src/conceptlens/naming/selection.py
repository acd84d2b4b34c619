"""Keeps each CAV's most relevant images while the probe images stream past."""

import numpy as np

STRATEGIES = ("peak", "mean", "max", "mean-max")
DEFAULT_STRATEGY = "peak"
FEWEST_PEAKS = 6
USUAL_FROM = 1000  # images, whose median peak is the usual one
ENTRY = np.dtype([("image", np.int64), ("cell", np.int64), ("mean", np.float32), ("max", np.float32)])


def set_size(images: int) -> int:
    """The paper's 100 images, or a tenth of a smaller probe set, but at least five."""
    return min(max(images // 10, 5), 100, images)


def pool_size(size: int) -> int:
    """How many random crops the random sets of `size` are drawn from."""
    return max(2 * size, 64)


class Selection:
    """`mean` and `mean-max` choose by an image's mean score, `max` by that of its best cell.

    `peak` is `max` without the images that are nearer to the usual image than to the best three. A concept
    that few images show would otherwise be named after the rest of its set.

    Of images with equal scores, the one added first stays.
    """

    def __init__(self, strategy: str, size: int) -> None:
        self.strategy = strategy
        self.chosen_by = "max" if strategy in ("max", "peak") else "mean"
        self.ordered_by = "mean" if strategy == "mean" else "max"
        self.size = size
        self.seen = 0
        self._kept: list[np.ndarray] = []
        self._peaks: list[np.ndarray] = []

    def add(self, mean: np.ndarray, maximum: np.ndarray, cell: np.ndarray) -> None:
        """Takes the next images' scores and best cells, each as images × vectors."""
        new = np.empty(mean.T.shape, ENTRY)
        new["image"] = self.seen + np.arange(len(mean))
        new["cell"], new["mean"], new["max"] = cell.T, mean.T, maximum.T
        if self.seen < USUAL_FROM:
            self._peaks.append(maximum[: USUAL_FROM - self.seen])
        self.seen += len(mean)
        self._kept = [self._best(np.concatenate([*self._kept, new], axis=1), self.chosen_by)]

    def result(self) -> list[np.ndarray]:
        """Each vector's entries, strongest first."""
        best = self._best(self._kept[0], self.ordered_by)
        if self.strategy != "peak":
            return list(best)
        halfway = (np.median(np.concatenate(self._peaks), 0) + best["max"][:, :3].mean(1)) / 2
        counts = np.maximum((best["max"] >= halfway[:, None]).sum(1), FEWEST_PEAKS)
        return [entries[:count] for entries, count in zip(best, counts, strict=True)]

    def flat(self) -> np.ndarray:
        """Whether a vector's chosen images all score the same, as those of a dead channel do."""
        scores = self._kept[0][self.chosen_by]
        return (scores[:, 0] == scores[:, -1]) & (scores.shape[1] > 1)

    def _best(self, entries: np.ndarray, field: str) -> np.ndarray:
        order = np.argsort(-entries[field], axis=1, kind="stable")
        return np.take_along_axis(entries, order[:, : self.size], axis=1)
