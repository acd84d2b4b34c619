"""Reads what a reviewer has decided: the report's download, or a list from `suspects --json`.

An entry is a suspect with its fields, and optionally `decision`, `new_concept`, `new_box` and `image_digest`.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from conceptlens.audit.result import KINDS, Action, Cause, Suspect
from conceptlens.data.dataset import Box, Unusable
from conceptlens.data.folders import is_file
from conceptlens.data.text import clean_name, identifier, read_json, shown
from conceptlens.errors import ConceptLensError

FORMAT, VERSION = "conceptlens decisions", 1
MAX_BYTES = 256 * 2**20
_MAX_COORDINATE = 1e7
_EXPECTED = (
    "Give the file that the report's Labels view downloads, or the output of `conceptlens suspects --json`."
)
# For a list that was cut down to the fields that every suspect has.
_USUAL_ACTION: dict[str, Action] = {
    "class": "relabel",
    "missing": "add",
    "box": "move",
    "spurious": "remove",
    "twice": "remove",
    "copy": "relabel",
}


@dataclass(frozen=True, slots=True)
class Decision:
    suspect: Suspect
    accepted: bool = True
    new_concept: str | None = None  # the reviewer's own choice, in place of the suggestion
    new_box: Box | None = None
    image_digest: str | None = None  # of the image that the reviewer saw


def read_decisions(path: Path) -> list[Decision]:
    if not is_file(path):
        raise ConceptLensError(f"{path} is no file. {_EXPECTED}")
    try:
        content = read_json(path, MAX_BYTES)
    except Unusable as fault:
        cause = fault.reason.replace("label file", "The decisions file")
        raise ConceptLensError(f"{cause}: {fault.detail}. {_EXPECTED}") from None
    return parse_decisions(content, str(path))


def parse_decisions(content: Any, name: str = "the decisions") -> list[Decision]:
    """Each suspect once, in the order given."""
    is_download = isinstance(content, Mapping) and "decisions" in content
    if is_download and str(content.get("version", VERSION)) not in (f"{VERSION}", f"{VERSION}.0"):
        raise ConceptLensError(
            f"{name} has version {shown(content.get('version'))}, and this release reads version {VERSION}. "
            "Upgrade conceptlens."
        )
    entries = content.get("decisions") if is_download else content
    if not isinstance(entries, list | tuple):
        raise ConceptLensError(f"There is no list of decisions in {name}. {_EXPECTED}")
    decisions: dict[tuple[Any, ...], Decision] = {}
    for number, entry in enumerate(entries, 1):
        try:
            decision = _decision(entry, None if is_download else "accept")
        except Unusable as fault:
            cause = f"{fault.reason}: {fault.detail}" if fault.detail else fault.reason
            raise ConceptLensError(f"Entry {number} of {name} cannot be used, because {cause}.") from None
        suspect = decision.suspect
        key = suspect.id, suspect.image, suspect.annotation_ids, suspect.box
        if decisions.setdefault(key, decision) != decision:
            raise ConceptLensError(
                f"Entry {number} of {name} decides the suspect {shown(suspect.id)} a second time, and "
                "differently. Keep one of the two."
            )
    return list(decisions.values())


def _decision(entry: Any, default: str | None) -> Decision:
    if not isinstance(entry, Mapping):
        raise Unusable("it is no suspect", f"found {shown(entry)}")
    fields = _Fields(entry)
    kind = fields.choice("kind", KINDS)
    suspect = Suspect(
        id=fields.text("id"),
        kind=kind,
        image=fields.text("image"),
        annotation_ids=fields.ids("annotation_ids"),
        concept=clean_name(fields.text("concept")),
        suggested=fields.concept("suggested"),
        box=fields.box("box"),
        score=0.0,
        likely=False,
        action=fields.choice("action", get_args(Action), _USUAL_ACTION[kind]),
        cause=fields.choice("cause", get_args(Cause), "object"),
        labelled_box=fields.box("labelled_box") if fields.has("labelled_box") else None,
        shift=fields.numbers("shift", 2) if fields.has("shift") else None,
    )
    decision = Decision(
        suspect,
        fields.choice("decision", ("accept", "reject"), default) == "accept",
        fields.concept("new_concept"),
        fields.box("new_box") if fields.has("new_box") else None,
        fields.text("image_digest") if fields.has("image_digest") else None,
    )
    _check_complete(decision)
    return decision


def _check_complete(decision: Decision) -> None:
    suspect, count = decision.suspect, len(decision.suspect.annotation_ids)
    if suspect.kind == "twice":
        fits = count == 2
    else:
        fits = {"add": count == 0, "relabel": count == 1, "move": count == 1, "repaint": True}.get(
            suspect.action, count > 0
        )
    if not fits:
        raise Unusable(
            f"{count} `annotation_ids` do not fit the kind {suspect.kind} and the action {suspect.action}"
        )
    if decision.accepted and suspect.action == "relabel" and not (decision.new_concept or suspect.suggested):
        raise Unusable("it has no `suggested` concept")
    if suspect.action == "shift" and suspect.shift is None:
        raise Unusable("it has no `shift`")


class _Fields:
    """An entry's values, checked one by one."""

    def __init__(self, entry: Mapping[str, Any]) -> None:
        self._entry = entry

    def has(self, name: str) -> bool:
        """A pandas table holds NaN for what is missing."""
        value = self._entry.get(name)
        return value is not None and not (isinstance(value, float) and math.isnan(value))

    def _fault(self, name: str, expected: str) -> Unusable:
        if not self.has(name):
            return Unusable(f"it has no `{name}`")
        return Unusable(f"`{name}` is not {expected}", f"found {shown(self._entry[name])}")

    def text(self, name: str) -> str:
        value = self._entry.get(name)
        if type(value) not in (str, int) or not str(value).strip():
            raise self._fault(name, "text")
        return str(value).encode(errors="backslashreplace").decode()

    def concept(self, name: str) -> str | None:
        return clean_name(self.text(name)) if self.has(name) and self._entry[name] != "" else None

    def choice(self, name: str, allowed: Collection[str], default: str | None = None) -> Any:
        value = self._entry[name] if self.has(name) else default
        if not isinstance(value, str) or value.strip().lower() not in allowed:
            raise self._fault(name, f"one of {', '.join(allowed)}")
        return value.strip().lower()

    def ids(self, name: str) -> tuple[str, ...]:
        values = self._entry[name] if self.has(name) else []
        if not isinstance(values, list | tuple):
            raise self._fault(name, "a list")
        return tuple(str(identifier(each)) for each in values)

    def numbers(self, name: str, count: int) -> Any:
        values = self._entry.get(name)
        if not isinstance(values, list | tuple) or len(values) != count:
            raise self._fault(name, f"a list of {count} numbers")
        if not all(isinstance(each, int | float) and abs(each) < _MAX_COORDINATE for each in values):
            raise self._fault(name, f"a list of {count} numbers of pixels")
        return tuple(map(float, values))

    def box(self, name: str) -> Box:
        x0, y0, x1, y1 = self.numbers(name, 4)
        if x1 < x0 or y1 < y0:
            raise self._fault(name, "x0, y0, x1, y1, with the top left corner first")
        return x0, y0, x1, y1
