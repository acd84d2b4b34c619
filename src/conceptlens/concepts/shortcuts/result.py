"""Shortcuts as values, and as a study keeps them. Reading them needs no torch."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from conceptlens.errors import ConceptLensError, unknown
from conceptlens.store import shortcuts as stored
from conceptlens.store.folder import StudyFolder

COLUMNS = ["id", "concept", "name", "form", "effect", "confirmed", "doubt", "text", "images"]


@dataclass(frozen=True)
class Trial:
    """The share of images in which the model gives the class: as they are, edited, and in the control."""

    images: int
    before: float
    edited: float
    control: float
    p_value: float  # of the edit moving the class's score further than the control
    #: The clearest cases. Each has three pictures as base64 WebP, and three scores, in the same order.
    pictures: tuple[tuple[str, ...], ...] = ()
    scores: tuple[tuple[float, ...], ...] = ()


@dataclass(frozen=True)
class Shortcut:
    id: str
    concept: str  # the class that it drives
    label: int  # that class's number among the model's outputs
    name: str  # such as "a yellow patch"
    form: str  # patch, surroundings or colour
    inserted: Trial
    erased: Trial | None  # None if inserting it did too little to go on
    doubt: str | None  # why it is not confirmed
    images: tuple[
        str, ...
    ]  # all that show it, clearest first. If it is not confirmed, those that were searched
    in_class: tuple[int, int]  # how many of the class's images show it, and their number
    crops: tuple[str, ...]  # of the clearest images, as base64 WebP
    edit: Mapping[str, Any]  # what `forms.restore` needs

    @property
    def confirmed(self) -> bool:
        return self.doubt is None

    @property
    def effect(self) -> float:
        """The share of other images that it turns into the class, less the control's share."""
        return self.inserted.edited - self.inserted.control


@dataclass(frozen=True)
class OffObject:
    """How much of a class's evidence lies off its objects, and how much of its images does."""

    concept: str
    images: int
    evidence: float
    area: float


@dataclass(frozen=True)
class Shortcuts:
    shortcuts: tuple[Shortcut, ...]  # the confirmed ones first, and then by effect
    off_object: tuple[OffObject, ...]  # empty without masks or boxes
    task: str
    layer: str
    has_masks: bool
    classes: int  # that were searched
    screened: int  # candidates that got a first experiment
    notes: tuple[str, ...]
    request: str  # names the options of the search

    @property
    def confirmed(self) -> tuple[Shortcut, ...]:
        return tuple(each for each in self.shortcuts if each.confirmed)

    def chosen(self, id: str) -> Shortcut:
        for each in self.shortcuts:
            if each.id == id:
                return each
        if not self.shortcuts:
            raise ConceptLensError("The search found no shortcut in this study, so there is none to choose.")
        raise unknown("shortcut", id, [each.id for each in self.shortcuts])

    def control(self, shortcut: Shortcut) -> str:
        """What the concept was compared with when it was put into other images."""
        if shortcut.form == "surroundings":
            return "random surroundings" if self.has_masks else "the middle of the same images in their place"
        return "a random cast" if shortcut.form == "colour" else "a random patch"

    def sentence(self, shortcut: Shortcut) -> str:
        name, trial = shortcut.name[0].upper() + shortcut.name[1:], shortcut.inserted
        ending = "" if shortcut.form == "surroundings" else "s"
        if self.task == "classification":
            claim = f"turn{ending} {trial.edited:.0%} of other images into `{shortcut.concept}`"
        else:
            claim = f"make{ending} the model see `{shortcut.concept}` in {trial.edited:.0%} of other images"
        return f"{name} {claim}; {self.control(shortcut)}, {trial.control:.0%}."

    def table(self) -> pd.DataFrame:
        lines = [
            {"text": self.sentence(each), "images": list(each.images)}
            | {name: getattr(each, name) for name in COLUMNS[:-2]}
            for each in self.shortcuts
        ]
        return pd.DataFrame(lines, columns=COLUMNS)

    def keep(self, folder: StudyFolder) -> None:
        stored.write(folder, asdict(self))


def kept_shortcuts(folder: StudyFolder) -> Shortcuts | None:
    """None if the study has not been searched, or if its images or labels have changed since."""
    return stored.read(folder, _restored)


def _restored(content: dict[str, Any]) -> Shortcuts:
    def frozen(fields: dict[str, Any]) -> dict[str, Any]:
        return {name: _as_tuple(value) for name, value in fields.items()}

    def shortcut(fields: dict[str, Any]) -> Shortcut:
        trials: dict[str, Any] = {
            name: fields[name] and Trial(**frozen(fields[name])) for name in ("inserted", "erased")
        }
        return Shortcut(**frozen(fields) | trials)

    parts: dict[str, Any] = {
        "shortcuts": tuple(map(shortcut, content["shortcuts"])),
        "off_object": tuple(OffObject(**each) for each in content["off_object"]),
    }
    return Shortcuts(**frozen(content) | parts)


def _as_tuple(value: Any) -> Any:
    return tuple(map(_as_tuple, value)) if isinstance(value, list) else value
