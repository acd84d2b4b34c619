"""What the label check gives: a line for each label that is probably wrong or absent."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Literal, get_args

import pandas as pd

from conceptlens.data.dataset import Box
from conceptlens.errors import unknown
from conceptlens.files import digest

Kind = Literal["class", "missing", "box", "spurious", "twice", "copy"]
KINDS: tuple[Kind, ...] = get_args(Kind)

#: What accepting a suspect does to the labels.
#:   relabel  gives its annotation the concept `suggested`
#:   add      adds an annotation of `suggested` at `box`
#:   move     moves its annotation to `box`
#:   shift    moves each of its annotations by `shift`
#:   remove   deletes its annotations; of a `twice` pair only the first
#:   repaint  is left to a person: `box` points at a region of a semantic mask that looks like `suggested`
Action = Literal["relabel", "add", "move", "shift", "remove", "repaint"]

#: How far a suspect reaches: one object, or all labels of an image, which are shifted or another image's.
Cause = Literal["object", "shifted image", "other image"]


@dataclass(frozen=True, slots=True)
class Suspect:
    """Boxes are x0, y0, x1, y1 in the image's pixels."""

    id: str
    kind: Kind
    image: str
    annotation_ids: tuple[int | str, ...]  # as in `folder.regions`; empty for an object without a label
    concept: str  # as labelled; for an object without a label, the proposed one
    suggested: str | None  # the concept that the object should have, where `action` needs one
    box: Box  # the proposed box for `add` and `move`, and otherwise the label's own
    score: float  # from 0 to 1, and comparable between kinds
    likely: bool
    action: Action
    cause: Cause = "object"
    labelled_box: Box | None = None  # where the label is now
    shift: tuple[float, float] | None = None  # to the right and down, in pixels
    other_image: str | None = None  # the copy that disagrees, or the image that the labels belong to
    evidence: tuple[str, ...] = ()  # which of "layers", "predictions", "encoder" and "labels" speak for it


@dataclass(frozen=True)
class Suspects:
    """`items` has the likely ones first, and then goes by falling score."""

    items: tuple[Suspect, ...] = ()
    #: Labels that the model disputes and the naming encoder confirms. They tell of the model.
    model_errors: tuple[Suspect, ...] = ()
    #: What could not be checked, and why.
    notes: tuple[str, ...] = ()

    def select(self, kind: str | None = None, top: int | None = None) -> tuple[Suspect, ...]:
        check_kind(kind)
        return tuple(each for each in self.items if kind in (None, each.kind))[:top]


def check_kind(kind: str | None) -> None:
    if kind is not None and kind not in KINDS:
        raise unknown("kind of suspect", kind, KINDS)


def ranked(suspects: Iterable[Suspect]) -> tuple[Suspect, ...]:
    return tuple(sorted(suspects, key=lambda each: (not each.likely, -each.score, each.id)))


def as_table(suspects: Iterable[Suspect]) -> pd.DataFrame:
    """A row for each suspect, and a column for each field."""
    names = [field.name for field in fields(Suspect)]
    values = ([getattr(each, name) for name in names] for each in suspects)
    rows = [[list(value) if isinstance(value, tuple) else value for value in row] for row in values]
    return pd.DataFrame(rows, columns=names).astype({"score": float, "likely": bool})


def suspect_id(kind: Kind, image: str, image_digest: str, labels: Iterable[tuple[str, Box]]) -> str:
    """Names a suspect by its image and by the concept and box of each label that it is about.

    The id outlasts a refit, another model and renumbered annotations. An object without a label is named by
    its proposal, which moves a little when other labels change: recognise it again by its box's overlap.
    """
    described = sorted(f"{concept} {[round(side) for side in box]}" for concept, box in labels)
    return digest(kind, image, image_digest, *described)[:16]
