"""What a finding consists of, and how a kind of finding is declared."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

from conceptlens.analysis.results import SubConcept
from conceptlens.concepts.shortcuts.result import Shortcut
from conceptlens.stats.intervals import Estimate

if TYPE_CHECKING:
    from pandas import DataFrame

    from conceptlens.findings.results import Results

# What a finding rests on, and so what it may claim: what the model does, what a layer holds, or what is wrong
# with the data.
Basis = Literal["predictions", "layer", "labels"]


@dataclass(frozen=True)
class Tiles:
    """Evidence: samples in a row. Without captions, each is captioned with its concept."""

    shape: ClassVar[str] = "tiles"
    rows: Sequence[int]
    captions: Sequence[str] | None = None


@dataclass(frozen=True)
class SamplePairs:
    """Evidence: samples two by two."""

    shape: ClassVar[str] = "pairs"
    rows: Sequence[Sequence[int]]


@dataclass(frozen=True)
class Parts:
    """Evidence: a few samples of each sub-concept."""

    shape: ClassVar[str] = "parts"
    parts: Sequence[SubConcept]


@dataclass(frozen=True)
class Bars:
    """Evidence: labelled shares, each with its interval and its control."""

    shape: ClassVar[str] = "bars"
    bars: Sequence[tuple[str, Estimate]]
    control: str = "chance"


@dataclass(frozen=True)
class Shares:
    """Evidence: plain bars, each a label, a length from 0 to 1 and the figure as text."""

    shape: ClassVar[str] = "shares"
    bars: Sequence[tuple[str, float, str]]
    title: str


@dataclass(frozen=True)
class DetectionCrops:
    """Evidence: the surest false detections of one kind."""

    shape: ClassVar[str] = "detections"
    kind: str


@dataclass(frozen=True)
class Boxes:
    """Evidence: these lines of an evaluation's `detections`."""

    shape: ClassVar[str] = "boxes"
    table: DataFrame


@dataclass(frozen=True)
class Experiment:
    """Evidence: images before and after a shortcut was put into them."""

    shape: ClassVar[str] = "experiment"
    shortcut: Shortcut


@dataclass(frozen=True)
class Statement:
    """What a kind's rule gives."""

    text: str  # one plain sentence. Names stand in backticks
    detail: str  # its figures beside their controls, and what to do
    evidence: Tiles | SamplePairs | Parts | Bars | Shares | DetectionCrops | Boxes | Experiment | None = (
        None  # drawn beside it
    )
    layer: str | None = None
    concepts: Sequence[str] = ()
    rows: Sequence[int] = ()  # all samples behind it, clearest first


@dataclass(frozen=True)
class Kind:
    name: str
    basis: Basis
    rule: Callable[[Results], Iterable[Statement]]  # most important first
    view: str  # the report's view that backs it
    most: int = 1  # statements of this kind in a report
    tone: Literal["bad", "good", ""] = ""
    anchor: str | None = None  # the element of the view to go to. By default, those about its concepts


@dataclass(frozen=True, kw_only=True)
class Finding(Statement):
    kind: str
    basis: Basis
