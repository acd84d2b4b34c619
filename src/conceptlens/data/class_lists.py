"""Class lists: the names, and sometimes the colours, of the ids in masks and YOLO labels."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile
from pathlib import Path
from typing import Any

from conceptlens.data.canvas import VOID
from conceptlens.data.dataset import Request, Unusable
from conceptlens.data.folders import walk
from conceptlens.data.splits import split_of
from conceptlens.data.text import MAX_LIST_BYTES, clean_name, read_json, read_text, read_yaml, shown, whole
from conceptlens.errors import ConceptLensError

UNNAMED = "no class list was found, so concepts are named by id (give one with --class-names)"

_SUFFIXES = (".txt", ".names", ".labels", ".csv", ".json", ".yaml", ".yml")
_STEMS = re.compile(
    r"_?(classes|class_?(names?|list|dict|map|ids?|id_to_name)|labels|label_?(map|names)|id2label|categories"
    r"|names|obj|darknet|dataset_meta)"
)
_NUMBERED = re.compile(r"(\d{1,9})(?:\s*[:,;=]|\s)\s*(\S.*)")  # 1 cat
_COLOURED = re.compile(r"([^:]+):(\d+),(\d+),(\d+)(?::.*)?")  # cat:128,0,0:: as CVAT writes it
_ID_COLUMNS = ("id", "index", "idx", "pixel value", "value", "class id", "label id")
_NAME_COLUMNS = ("name", "class name", "label name", "class", "label", "category")

Colour = tuple[int, ...]


@dataclass(frozen=True)
class ClassList:
    """Without names, it calls every id `class_ID`."""

    names: dict[int, str] = field(default_factory=dict)
    colours: dict[Colour, int] = field(default_factory=dict)
    by_place: bool = False  # the ids are the places in the list, which a missing first entry shifts
    mapping: dict[int, int] = field(default_factory=dict)  # value in a mask → id, where they differ
    ordinary: frozenset[int] = frozenset()  # ids such as 0 and 255 that are classes, though they have no name
    standard: bool = False  # the format itself says that 0 is the background and 255 void
    # For `Dataset.categories`: the names, and without any, the ids that `name` has been asked for.
    categories: dict[int | str, str] = field(default_factory=dict, init=False, compare=False)

    def __post_init__(self) -> None:
        self.categories.update(self.names.items())

    def name(self, id: Any) -> str:
        id = whole(id)
        if not self.names and id >= 0:
            return self.categories.setdefault(id, f"class_{id}")
        if id not in self.names:
            raise Unusable("id that the class list does not name", f"id {id}")
        return self.names[id]


def _numbered(pairs: Iterable[tuple[Any, Any]]) -> ClassList:
    names: dict[int, str] = {}
    for id, name in pairs:
        if names.setdefault(whole(id), clean_name(name)) != clean_name(name):
            raise Unusable("two classes have one id", f"{names[whole(id)]!r} and {shown(name)}")
    return ClassList(names)


def _column(heading: Any) -> str:
    return str(heading).strip().lower().replace("_", " ")


def _from_records(records: Sequence[Mapping[Any, Any]]) -> ClassList:
    """Rows with a name and an id, a colour or both."""
    rows = [{_column(key): value for key, value in row.items()} for row in records]
    name, id = (next((c for c in columns if c in rows[0]), None) for columns in (_NAME_COLUMNS, _ID_COLUMNS))
    if name is None:
        raise Unusable("no column holds the names", "start with a header such as id,name or name,r,g,b")
    ids = [whole(row.get(id)) if id else place for place, row in enumerate(rows)]
    names = _numbered((each, row.get(name)) for each, row in zip(ids, rows, strict=True)).names
    if not rows[0].keys() >= set("rgb"):
        if id is None and len(set(names.values())) < len(names):
            raise Unusable("a name is in several rows", "give one row a class, or a column named id")
        return ClassList(names, by_place=id is None)
    colours = (tuple(whole(row.get(channel)) for channel in "rgb") for row in rows)
    return ClassList(names, dict(zip(colours, ids, strict=True)))


def _with_settings(classes: ClassList, settings: Mapping[Any, Any]) -> ClassList:
    """Adds what stands beside the names: Ultralytics' `label_mapping`, or Datumaro's colours."""
    if mapping := settings.get("label_mapping"):
        if not isinstance(mapping, Mapping):
            raise Unusable("label_mapping is no map from ids to ids", f"found {shown(mapping)}")
        ignored = ("ignore_label", "null", "~", "", None)
        ids = {whole(value): 255 if id in ignored else whole(id) for value, id in mapping.items()}
        return ClassList(classes.names, mapping=ids)
    if colours := settings.get("segmentation_colors"):
        if not isinstance(colours, list) or not all(isinstance(each, list) for each in colours):
            raise Unusable("segmentation_colors is no list of colours", f"found {shown(colours)}")
        # Datumaro lists a colour for each entry of its label map, whose keys are the ids.
        names = from_value(settings["label_map"]).names if settings.get("label_map") else classes.names
        return ClassList(
            names, {tuple(map(whole, each)): id for each, id in zip(colours, names, strict=False)}
        )
    return classes


def from_value(value: Any) -> ClassList:
    """From a list of names or of records, or a map between ids and names in either direction."""
    if isinstance(value, Mapping):
        for key in ("names", "id2label", "label_map", "classes", "categories", "labels"):
            if isinstance(value.get(key), list | dict):
                return _with_settings(from_value(value[key]), value)
        names_first = all(isinstance(key, str) and isinstance(each, int) for key, each in value.items())
        if not names_first and all(re.fullmatch(r"-?\d+(\.0*)?", str(key).strip()) for key in value):
            return _numbered(value.items())
        return _numbered((id, name) for name, id in value.items())
    if isinstance(value, str) or not isinstance(value, Iterable):
        raise Unusable("expected a list of names or a map of ids to names", f"found {shown(value)}")
    entries = list(value)
    if entries and all(isinstance(entry, Mapping) for entry in entries):
        return _from_records(entries)
    start = -1 if entries[:1] == [VOID] else 0  # LabelMe's labels.txt
    return ClassList(_numbered(enumerate(entries, start)).names, by_place=True)


def _is_header(words: Iterable[str]) -> bool:
    return any(_column(word) in _NAME_COLUMNS for word in words)


def _from_lines(lines: list[str]) -> ClassList:
    content = [line for line in lines if not line.startswith("#")]
    if content and all(coloured := [_COLOURED.fullmatch(line) for line in content]):
        rows = [match.groups() for match in coloured if match]
        return _from_records([dict(zip(("name", "r", "g", "b"), row, strict=True)) for row in rows])
    numbered = [(match[1], match[2]) for line in content if (match := _NUMBERED.fullmatch(line))]
    if numbered and len(numbered) == len(content) - 1 and _is_header(re.split(r"[\s,;:]+", content[0])):
        return _numbered(numbered)
    if numbered and len(numbered) == len(content):
        ids, names = {int(id) for id, _ in numbered}, {name for _, name in numbered}
        if 0 in ids or (1 in ids and len(names) == len(ids)):  # "1 euro" and "2 euro" are names
            return _numbered(numbered)
    names_only = [line for line in lines if not line.startswith("# ")]
    return from_value(names_only[0].split(",") if len(names_only) == 1 else names_only)


def _from_table(lines: list[str]) -> ClassList:
    """Rows above the header are a title."""
    separator = max(",;\t", key="".join(lines).count)
    cells = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [row for row in cells if any(cell.strip() for cell in row)]
    if all(len(row) == 1 for row in rows):
        return from_value(row[0] for place, row in enumerate(rows) if place or not _is_header(row))
    if all(len(row) == 2 and row[0].strip().isdecimal() for row in rows):
        return _numbered((id, name) for id, name in rows)
    header, *body = list(dropwhile(lambda row: len(row) < 2 or not _is_header(row), rows)) or [[], []]
    return from_value(dict(zip(header, row, strict=False)) for row in body)


def read(file: Path) -> ClassList:
    suffix = file.suffix.lower()
    try:
        if suffix in (".json", ".yaml", ".yml"):
            classes = from_value(read_json(file, MAX_LIST_BYTES) if suffix == ".json" else read_yaml(file))
        else:
            lines = [line.strip() for line in read_text(file, MAX_LIST_BYTES).splitlines() if line.strip()]
            classes = _from_table(lines) if suffix == ".csv" else _from_lines(lines)
    except (Unusable, csv.Error) as fault:
        raise ConceptLensError(f"{file} is not a class list. {fault}") from None
    if not classes.names:
        raise ConceptLensError(f"{file} names no class. Write one name a line.")
    return classes


def is_list(file: Path) -> bool:
    if file.suffix.lower() in (".yaml", ".yml"):
        try:
            return re.search(r"""\bnames["']? *:""", read_text(file, MAX_LIST_BYTES)) is not None
        except Unusable:
            return file.stem.lower() in ("data", "dataset")  # so that reading it names the fault
    return file.suffix.lower() == ".names" or _STEMS.fullmatch(file.stem.lower()) is not None


def given(request: Request) -> ClassList | None:
    if request.class_names is None:
        return None
    return (
        read(request.class_names)
        if isinstance(request.class_names, Path)
        else from_value(request.class_names)
    )


def find(folder: Path, request: Request, depth: int = 3) -> ClassList:
    """The list that the user gives, or else the one nearest to the top of `folder`, or else an empty one."""
    if classes := given(request):
        return classes
    files = [file for file in walk(folder, _SUFFIXES, depth) if is_list(file)]
    if not files and split_of(folder.name):
        files = [file for file in walk(folder.parent, _SUFFIXES, depth=1) if is_list(file)]
    lists = {file: read(file) for file in files if len(file.parts) == len(files[0].parts)}
    for file, classes in lists.items():
        if _listed(classes) != _listed(lists[files[0]]):
            raise ConceptLensError(f"{files[0]} and {file} differ. Choose one with --class-names.")
    return max(lists.values(), key=lambda each: len(each.colours), default=ClassList())


def _listed(classes: ClassList) -> dict[int, str]:
    return {id: name for id, name in classes.names.items() if name != VOID}


def name_labels(
    labels: Sequence[str], request: Request, numbers_are_ids: bool = False
) -> tuple[dict[str, str], dict[int | str, str]]:
    """For labels that are written out, such as folder names: the concept of each, and the concepts by id.

    The ids are the places in `labels`, or with `numbers_are_ids` the labels themselves if all are numbers.
    The user's class list names labels that are numbers, and gives the others their ids.
    """
    classes = given(request)
    if classes is None:
        numbered = numbers_are_ids and all(re.fullmatch(r"\d{1,9}", label) for label in labels)
        ids = map(int, labels) if numbered else range(len(labels))
        return {label: label for label in labels}, dict(zip(ids, labels, strict=True))
    concepts = {}
    for label in labels:
        if label in classes.names.values():
            concepts[label] = label
        elif re.fullmatch(r"\d{1,9}", label) and int(label) in classes.names:
            concepts[label] = classes.names[int(label)]
        else:
            raise ConceptLensError(
                f"--class-names has no class {shown(label)}, which the labels hold. Add it to the list, or "
                "leave out --class-names."
            )
    return concepts, classes.categories
