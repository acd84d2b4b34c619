"""Reads the text of label files, and the names and numbers in it."""

import gc
import json
import math
import os
import re
import reprlib
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

import yaml

from conceptlens.data.dataset import Unusable
from conceptlens.data.folders import is_file

MAX_COLLECTION_BYTES = 4 * 2**30  # a file that labels a whole data set
MAX_LABEL_BYTES = 256 * 2**20  # a LabelMe file, which may hold its image; a list, a table; CVAT's XML
MAX_ROWS_BYTES = 16 * 2**20  # one image's YOLO or XML file
MAX_LIST_BYTES = 2 * 2**20  # a list of classes
PEEK_BYTES = 2**20

# Control characters, and others that show nothing: zero-width spaces, soft hyphens, direction marks.
_INVISIBLE = re.compile(
    r"[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u034f\u061c\u115f\u1160\u180e\u200b\u200e\u200f"
    r"\u202a-\u202e\u2060-\u206f\u3164\ufeff\uffa0]"
)
# Joiners and variation selectors shape Persian, Indic scripts and emoji, and do nothing to the alphabets
# below U+0590: Latin, Greek and Cyrillic.
_IDLE_JOINER = re.compile(
    r"(?<![^\x00-\u058f])[\u200c\u200d\ufe00-\ufe0f]+|[\u200c\u200d](?=[\u200c\u200d]{0,3}(\s|$))"
)


def read_bytes(path: Path, limit: int = MAX_LABEL_BYTES) -> bytes:
    if not is_file(path):
        raise Unusable("label file not found", str(path))
    length = path.stat().st_size
    if length > limit:
        raise Unusable(f"label file beyond the limit of {limit >> 20:,} MiB", str(path))
    try:
        with path.open("rb") as file:
            return file.read(length)
    except OSError as error:
        raise Unusable("label file cannot be read", f"{path}: {error.strerror}") from None


def peek(path: Path) -> bytes:
    """A file's start and end, to recognise it by without parsing it. Empty if it cannot be read.

    Zero bytes and a byte-order mark are dropped, so that ASCII words are found in UTF-16 too.
    """
    if not is_file(path) or not os.access(path, os.R_OK):
        return b""
    with path.open("rb") as file:
        start = file.read(PEEK_BYTES)
        file.seek(max(path.stat().st_size - PEEK_BYTES, len(start)))
        return (start + file.read(PEEK_BYTES)).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")


def read_text(path: Path, limit: int = MAX_LABEL_BYTES) -> str:
    try:
        text = read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise Unusable("label file is not UTF-8 text", f"save {path} as UTF-8")
    return text


@contextmanager
def _no_collection() -> Iterator[None]:
    """Parsed JSON has no cycles, and the search for them takes a third of the time of a large file."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def read_json(
    path: Path, limit: int = MAX_LABEL_BYTES, hook: Callable[[dict[str, Any]], Any] | None = None
) -> Any:
    try:
        with _no_collection():
            return json.loads(read_bytes(path, limit), object_hook=hook)
    except Unusable:
        raise
    except UnicodeDecodeError:
        raise Unusable("label file is not UTF-8 text", f"save {path} as UTF-8") from None
    except MemoryError:
        raise Unusable("label file does not fit into memory", f"split {path}") from None
    except (ValueError, RecursionError) as error:
        raise Unusable("label file is not valid JSON", f"{path}: {error}") from None


def read_yaml(path: Path) -> Any:
    """Every value stays text, so that classes named `no` or `010` keep their names."""
    try:
        return yaml.load(read_text(path, MAX_LIST_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise Unusable("label file is not valid YAML", f"{path}: {' '.join(str(error).split())}") from None


class _PlainTree(TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise ParseError("it has a DOCTYPE, whose entities are not expanded")


def read_xml(path: Path, limit: int) -> Element:
    content, parser = read_bytes(path, limit), XMLParser(target=_PlainTree())
    try:
        with _no_collection():
            parser.feed(content.lstrip())
            return parser.close()
    except (ParseError, ValueError, LookupError) as error:
        raise Unusable(
            "label file is not valid XML in UTF-8 or a declared encoding", f"{path}: {error}"
        ) from None


def shown(value: Any) -> str:
    """A value from a label file, short enough for a message."""
    return reprlib.repr(value)


def clean_name(name: Any) -> str:
    """A concept's name as it is compared and stored: names that look the same are the same.

    It is composed (NFC) and valid in UTF-8, without invisible characters, with single spaces between words.
    """
    text = str(name).encode(errors="backslashreplace").decode() if isinstance(name, str | int | float) else ""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", _IDLE_JOINER.sub("", _INVISIBLE.sub("", text)))
    if not (cleaned := " ".join(text.split())):
        raise Unusable("a label has no name", f"found {shown(name)}")
    return cleaned


def number(value: Any) -> float:
    try:
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if not math.isfinite(result):
        raise Unusable("not a number", f"{shown(value)}; write numbers like 1234.5")
    return result


def is_set(flag: Any) -> bool:
    """Whether a flag such as `difficult` is on, however it is spelt."""
    return isinstance(flag, str | int | float) and str(flag).strip().lower() in ("1", "1.0", "true")


def whole(value: Any) -> int:
    result = number(value)
    if not result.is_integer():
        raise Unusable("not a whole number", shown(value))
    return int(result)


def identifier(value: Any) -> int | str:
    """An id, with 7, 7.0 and "7" as one."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, int):
        return int(value) if abs(value) < 2**63 else str(value)
    if not isinstance(value, str) or not value.strip():
        raise Unusable("an id is neither a whole number nor text", f"found {shown(value)}")
    plain = len(value) < 19 and value.isdecimal() and str(int(value)) == value
    return int(value) if plain else clean_name(value)


def recorded_size(height: Any, width: Any) -> tuple[int, int] | None:
    """The size that a label file gives for its image. Some tools write none, or zeros."""
    if not height or not width:
        return None
    size = (round(number(height)), round(number(width)))
    return size if min(size) > 0 else None
