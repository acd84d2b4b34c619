"""The groups of a set of images."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from conceptlens.analysis.groups.labels import NONE, parts, shared

Reason = Literal["copies", "frames", "rule"]


@dataclass(frozen=True, eq=False)
class Groups:
    """Each array has an integer for each image, in the order given; -1 stands for none."""

    group: np.ndarray  # from 0 to `count` − 1
    copy_set: np.ndarray  # shared by copies of one picture, but not by neighbouring frames
    sequence: np.ndarray  # the whole video that the image is a frame of
    position: np.ndarray  # the frame's place in its sequence, from 0
    stretch: np.ndarray  # consecutive for stretches that follow each other, and for no others
    rule: np.ndarray  # shared by the images that `group_by` puts together
    group_by: str | None = None

    def __post_init__(self) -> None:
        for labels in (self.group, self.copy_set, self.sequence, self.position, self.stretch, self.rule):
            labels.setflags(write=False)

    @classmethod
    def separate(cls, count: int) -> "Groups":
        """`count` images, each a group of its own."""
        none = np.full(count, NONE)
        return cls(np.arange(count), copy_set=none, sequence=none, position=none, stretch=none, rule=none)

    @property
    def count(self) -> int:
        return int(self.group.max(initial=NONE)) + 1

    def related(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """len(a) × len(b): whether two images are in one group, or in stretches that follow each other.

        `a` and `b` are indices of images, and may repeat. An image is related to itself.
        """
        related = self.group[a].astype(np.int32)[:, None] == self.group[b].astype(np.int32)
        first, second = self.stretch[a].astype(np.int32), self.stretch[b].astype(np.int32)
        if (first != NONE).any() and (second != NONE).any():
            # Numbers that are next to no stretch's, nor to each other.
            first[first == NONE], second[second == NONE] = -3, -6
            for offset in (-1, 0, 1):
                related |= (first + offset)[:, None] == second
        return related

    def copies(self) -> list[np.ndarray]:
        """The images of each set of copies."""
        return parts(self.copy_set)

    @cached_property
    def reasons(self) -> dict[int, tuple[Reason, ...]]:
        """For each group of several images, what holds it together."""
        causes: dict[Reason, np.ndarray] = {
            "copies": self.copy_set,
            "frames": self.stretch,
            "rule": self.rule,
        }
        groups = {reason: set(self.group[shared(labels)].tolist()) for reason, labels in causes.items()}
        return {
            group: tuple(reason for reason in groups if group in groups[reason])
            for group in np.unique(self.group[shared(self.group)]).tolist()
        }

    @property
    def summary(self) -> str:
        """One or two sentences on what was grouped."""
        total = len(self.group)
        if self.count == total:
            return "No copies or video frames were found, so each image counts on its own."
        clauses = []
        if (self.copy_set != NONE).any():
            images, sets = _tally(self.copy_set)
            clauses.append(f"{images:,} are copies or near copies of {_counted(sets, 'picture')}")
        if (self.sequence != NONE).any():
            images, sequences = _tally(self.sequence)
            stretches = _counted(_tally(self.stretch)[1], "stretch", "stretches")
            clauses.append(f"{images:,} are frames of {_counted(sequences, 'sequence')} ({stretches})")
        if self.group_by is not None:
            images, sets = _tally(self.rule)
            clauses.append(f"{images:,} form {_counted(sets, 'group')} by the rule '{self.group_by}'")
        groups = _counted(self.count, "group")
        return f"The {total:,} images count as {groups}. Of the images, {'; '.join(clauses)}."


def _tally(labels: np.ndarray) -> tuple[int, int]:
    """How many images have a label, and how many labels there are."""
    given = labels[labels != NONE]
    return len(given), len(np.unique(given))


def _counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"
