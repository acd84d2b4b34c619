"""Copies the files of a data set, and keeps the form in which a text file was saved."""

import codecs
import json
import os
import re
import shutil
from pathlib import Path, PurePosixPath
from typing import Any

from conceptlens.data.folders import is_file, walk
from conceptlens.data.images import SUFFIXES

_LABEL_SUFFIXES = {".json", ".xml", ".txt", ".csv", ".tsv", ".yaml", ".yml", ".names", ".labels"}


def link_image(image: Path, place: Path) -> None:
    """A hard link, or a copy where none can be made. Either outlives the original, unlike a symbolic link."""
    if place.exists() or not is_file(image):
        return
    place.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(image.resolve(), place)
    except OSError:
        shutil.copyfile(image, place)


def write_file(place: Path, content: bytes) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    place.write_bytes(content)


def data_files(folder: Path) -> list[Path]:
    """The images and label files below a folder, without those of a study that lies among them."""
    files = list(filter(is_file, walk(folder, {*SUFFIXES, *_LABEL_SUFFIXES})))
    studies = {each.parent for each in files if each.name == "manifest.json" and _is_study(each.parent)}
    return [each for each in files if studies.isdisjoint(each.parents)] if studies else files


def _is_study(folder: Path) -> bool:
    return (folder / "shards").is_dir()


def copy_file(file: Path, place: Path) -> None:
    """A label file is never linked, because editing the link would change the original."""
    if file.suffix.lower() in SUFFIXES:
        link_image(file, place)
    else:
        write_file(place, file.read_bytes())


def copy_folder(folder: Path, target: Path) -> None:
    for file in data_files(folder):
        copy_file(file, target / file.relative_to(folder))


def inside(name: str) -> PurePosixPath:
    """A name from a label file, without the parts with which it could lead out of a folder."""
    parts = PurePosixPath(name.replace("\\", "/")).parts
    return PurePosixPath(*(part for part in parts if part.strip("/.") and not part.endswith(":")))


def line_end(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def ending(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]


def encoded_like(text: str, original: bytes) -> bytes:
    """UTF-8, with a byte-order mark if the original has one."""
    return text.encode("utf-8-sig" if original.startswith(codecs.BOM_UTF8) else "utf-8", "backslashreplace")


def json_like(document: Any, original: bytes) -> bytes:
    """JSON that is laid out like the original, so that a comparison of the two shows the corrections."""
    start = original[:4096].decode(errors="replace")
    indent = re.match(r"\ufeff?\s*\{\r?\n([ \t]*)", start)
    tight = indent is None and '": ' not in start
    text = json.dumps(
        document,
        indent=indent[1] if indent else None,
        separators=(",", ":") if tight else None,
        ensure_ascii=original.isascii(),
    )
    return encoded_like(
        text.replace("\n", line_end(start)) + ending(original[-2:].decode("latin-1")), original
    )
