"""The three forms of a shortcut. Each can be put into an image or erased from one, and has its controls.

A `host` is an image without the concept, and a `member` one with it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from conceptlens.concepts.shortcuts import edits
from conceptlens.concepts.shortcuts.edits import Box, ColourMap
from conceptlens.concepts.shortcuts.subject import Subject


@dataclass(frozen=True, eq=False)
class Form:
    name: ClassVar[str]
    subject: Subject
    label: int
    members: np.ndarray  # of the class, at least one
    hosts: np.ndarray  # of other classes, at least one

    def insert(self, host: int, member: int, random: Generator, control: bool = False) -> Tensor:
        raise NotImplementedError

    def erase(self, member: int, random: Generator, control: bool = False) -> Tensor:
        raise NotImplementedError

    def decoy(self, host: int, random: Generator) -> Tensor:
        """The host with the traces that erasing leaves, so that a repair does not learn those instead."""
        return self.erase(host, random)

    def stored(self) -> dict[str, Any]:
        """What `restore` needs beside the images."""
        return {}


@dataclass(frozen=True, eq=False)
class Patch(Form):
    """A mark or an object in one place. The control is a box elsewhere in the same image."""

    name: ClassVar[str] = "patch"
    boxes: Mapping[int, Box]  # of the images that have it

    def insert(self, host: int, member: int, random: Generator, control: bool = False) -> Tensor:
        image, source, box = self.subject.pixels(host), self.subject.pixels(member), self.boxes[member]
        if (own := self.subject.region(member, self.label)) is not None:
            source = edits.erased(source, own)  # nothing of the class's object may come along
        if control:
            source = edits.moved(source, edits.box_elsewhere(box, random, own), box)
        return edits.pasted(image, source, edits.box_region(box, image.shape[1:]))

    def erase(self, member: int, random: Generator, control: bool = False) -> Tensor:
        image, own = self.subject.pixels(member), self.subject.region(member, self.label)
        box = edits.box_elsewhere(self.boxes[member], random, own) if control else self.boxes[member]
        region = edits.box_region(box, image.shape[1:])
        return edits.erased(image, region if own is None else region & ~own)

    def decoy(self, host: int, random: Generator) -> Tensor:
        image = self.subject.pixels(host)
        return edits.erased(image, edits.box_region(self.boxes[random.choice(self.members)], image.shape[1:]))

    def stored(self) -> dict[str, Any]:
        return {"boxes": {self.subject.names[image]: box for image, box in self.boxes.items()}}


@dataclass(frozen=True, eq=False)
class Surroundings(Form):
    """What lies around the object.

    With masks, the control for inserting them is a random image's surroundings. Without, it is the middle of
    the same image: if that does as much, the object fills the frame and there are no surroundings.
    Erasing gives a member a host's surroundings, and its control gives it another member's.
    """

    name: ClassVar[str] = "surroundings"

    def insert(self, host: int, member: int, random: Generator, control: bool = False) -> Tensor:
        image = self.subject.pixels(host)
        if self.subject.has_masks:
            source = self._backdrop(random.choice(self.hosts) if control else member)
            return edits.pasted(image, source, self.subject.surroundings(host, self.label))
        source, region = self.subject.pixels(member), self.subject.surroundings(member, self.label)
        region = edits.resized(region[None], image.shape[1:])[0] > 0.5
        return edits.pasted(image, edits.middle_enlarged(source) if control else source, region)

    def erase(self, member: int, random: Generator, control: bool = False) -> Tensor:
        source = self._backdrop(random.choice(self.members if control else self.hosts))
        return edits.pasted(
            self.subject.pixels(member), source, self.subject.surroundings(member, self.label)
        )

    def _backdrop(self, image: int) -> Tensor:
        return edits.erased(self.subject.pixels(image), ~self.subject.surroundings(image, self.label))


@dataclass(frozen=True, eq=False)
class Colour(Form):
    """A cast, darkness or paleness of the whole image. The control is a random cast that is as strong."""

    name: ClassVar[str] = "colour"
    change: ColourMap  # from the hosts' colours to the members'

    def insert(self, host: int, member: int, random: Generator, control: bool = False) -> Tensor:
        return self._changed(host, self.change, random, control)

    def erase(self, member: int, random: Generator, control: bool = False) -> Tensor:
        return self._changed(member, self.change.inverse(), random, control)

    def decoy(self, host: int, random: Generator) -> Tensor:
        return self.change.inverse()(self.change(self.subject.pixels(host)))

    def _changed(self, image: int, change: ColourMap, random: Generator, control: bool) -> Tensor:
        pixels = self.subject.pixels(image)
        return edits.random_cast(pixels, change(pixels), random) if control else change(pixels)

    def stored(self) -> dict[str, Any]:
        return {"matrix": self.change.matrix.tolist(), "shift": self.change.shift.tolist()}


def restore(
    name: str, subject: Subject, label: int, images: Sequence[int], stored: Mapping[str, Any]
) -> Form:
    """A form from what the study keeps. `images` are all that have it, of any class."""
    has = np.isin(np.arange(len(subject.names)), images)
    of_class = np.array([label in subject.labels(image) for image in range(len(has))])
    members = np.flatnonzero(has & of_class if of_class.any() else has)
    common = subject, label, members, np.flatnonzero(~has & ~of_class)
    if name == Patch.name:
        return Patch(*common, {image: tuple(stored["boxes"][subject.names[image]]) for image in images})
    if name == Colour.name:
        return Colour(*common, ColourMap(torch.tensor(stored["matrix"]), torch.tensor(stored["shift"])))
    return Surroundings(*common)
