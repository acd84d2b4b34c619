"""Puts a concept into images that lack it, and erases it from images that have it, each beside a control."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import logit
from torch import Tensor

from conceptlens.concepts.shortcuts.evidence import Evidence
from conceptlens.concepts.shortcuts.forms import Form

SURE = 1e-6  # scores are kept this far from 0 and 1, where their log-odds are infinite


@dataclass(frozen=True, eq=False)
class Arm:
    """What the model made of some edited images."""

    images: np.ndarray  # what they were made from, each of another group
    pixels: list[Tensor]
    grids: list[Tensor]  # h × w × C
    given: np.ndarray  # whether it gave the class
    scores: np.ndarray

    def __add__(self, other: "Arm") -> "Arm":
        return Arm(
            np.append(self.images, other.images),
            self.pixels + other.pixels,
            self.grids + other.grids,
            np.append(self.given, other.given),
            np.append(self.scores, other.scores),
        )

    @property
    def log_odds(self) -> np.ndarray:
        return logit(self.scores.clip(SURE, 1 - SURE))


class Laboratory:
    """Runs the edits, and counts the images that they cost."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.subject, self.spent = evidence, evidence.subject, 0

    def insert(
        self, form: Form, hosts: np.ndarray, members: np.ndarray, random: Generator, control: bool
    ) -> Arm:
        pairs = zip(hosts, np.resize(members, len(hosts)), strict=True)
        return self._run(form, hosts, [form.insert(host, member, random, control) for host, member in pairs])

    def erase(self, form: Form, members: np.ndarray, random: Generator, control: bool) -> Arm:
        return self._run(form, members, [form.erase(member, random, control) for member in members])

    def unedited(self, form: Form, images: np.ndarray) -> Arm:
        seen = [self.evidence.seen[image] for image in images]
        given, scores = zip(*(self.subject.answer(each.prediction, form.label) for each in seen), strict=True)
        return Arm(images, [], [each.grid for each in seen], np.array(given), np.array(scores))

    def _run(self, form: Form, images: np.ndarray, pixels: list[Tensor]) -> Arm:
        self.spent += len(images)
        grids, predictions = zip(*self.subject.run(pixels, self.evidence.layer), strict=True)
        given, scores = zip(*(self.subject.answer(each, form.label) for each in predictions), strict=True)
        return Arm(
            images, pixels, [grid.permute(1, 2, 0) for grid in grids], np.array(given), np.array(scores)
        )
