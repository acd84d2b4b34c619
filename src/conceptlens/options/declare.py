"""How an option is declared, and how a group of options is read."""

import csv
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar, cast, get_args, get_type_hints

from conceptlens.errors import ConceptLensError, unknown

Group = TypeVar("Group")
Names = Sequence[str] | str | None


@dataclass(frozen=True)
class Flag:
    """How an option appears on the command line. It annotates the option's type."""

    help: str
    panel: str | None = None  # its heading in `--help`
    parse: Callable[[Any], Any] | None = None  # from the flag's text to the option's value
    names: tuple[str, ...] = ()  # the flag's spellings, where they do not follow from the option's name
    metavar: str | None = None
    repeated: bool = False  # whether the flag may be given several times; `parse` then gets a list


@dataclass(frozen=True)
class Declared:
    """One option of a group."""

    types: tuple[Any, ...]  # the alternatives of its type
    flag: Flag


@cache
def declared(group: Any) -> dict[str, Declared]:
    found = {}
    for name, hint in get_type_hints(group, include_extras=True).items():
        kind, flag = get_args(hint)
        found[name] = Declared(get_args(kind) or (kind,), flag)
    return found


def pick(options: Mapping[str, Any], group: type[Group]) -> Group:
    """The options that belong to `group` and have a value."""
    names = declared(cast(Any, group))
    return group(**{name: options[name] for name in names if options.get(name) is not None})


def listed(names: Names, what: str) -> list[str] | None:
    """One name or several, as a list."""
    if names is None:
        return None
    if not len(names):
        raise ConceptLensError(f"The list of {what} is empty. Name some, or leave the option out.")
    return [names] if isinstance(names, str) else list(names)


def among(names: Sequence[str], known: Collection[str], kind: str) -> list[str]:
    """The names, each of which must be known. Neighbours in the list may be one name that holds commas."""
    spelt = {tuple(part.strip() for part in name.split(",")): name for name in known}
    found, start = [], 0
    while start < len(names):
        runs = (tuple(names[start:end]) for end in range(len(names), start, -1))
        parts = next((run for run in runs if run in spelt), (names[start],))
        found.append(spelt.get(parts, names[start]))
        if found[-1] not in known:
            raise unknown(kind, found[-1], sorted(known))
        start += len(parts)
    return found


def split_names(text: str | None) -> list[str] | None:
    """Splits `a,b`. Double quotes keep a name together, as in CSV."""
    if text is None:
        return None
    parts = next(csv.reader([text.replace("\n", " ")], skipinitialspace=True), [])
    return [name.strip() for name in parts if name.strip()]


def split_numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise ValueError("numbers with commas between them") from None


def split_whole_numbers(text: str) -> list[int]:
    try:
        return [int(part) for part in text.split(",")]
    except ValueError:
        raise ValueError("whole numbers with commas between them") from None
