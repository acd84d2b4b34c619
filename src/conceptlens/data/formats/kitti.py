"""KITTI's object labels: a text file per image, with an object a line.

A line holds the class, three numbers, the box as left, top, right and bottom in pixels, seven numbers that
place the object in space, and perhaps a score.
"""

import re
from pathlib import Path

from conceptlens.data.canvas import SCORED, VOID, Canvas
from conceptlens.data.dataset import Dataset, Request, Tally, Unusable
from conceptlens.data.folders import relative_name, subfolder, walk
from conceptlens.data.formats.base import Format, Source
from conceptlens.data.formats.paired import PairedFiles, key_of
from conceptlens.data.images import SUFFIXES
from conceptlens.data.locate import IMAGE_FOLDERS
from conceptlens.data.text import MAX_ROWS_BYTES, clean_name, number, peek, read_text
from conceptlens.errors import ConceptLensError

_ROW = re.compile(rb"[^\d\s]\S{0,99}([ \t]+[-+.,\deE]{1,30}){14,15}[ \t]*(?:[\r\n]|$)")
_ROLES = re.compile(r"(?:^|_)(?:images?|labels?)(?:_2)?$", re.IGNORECASE)
_CAMERAS = ("image_2", *IMAGE_FOLDERS)  # the labels are those of the left colour camera


def _label_files(source: Source) -> list[Path]:
    """All text files of the folders in which one of the first has such a line. Calibration has none."""
    by_folder: dict[Path, list[Path]] = {}
    for file in source.files({".txt"}, depth=5):
        by_folder.setdefault(file.parent, []).append(file)
    labelled = (files for files in by_folder.values() if any(_ROW.match(peek(each)) for each in files[:16]))
    return [file for files in labelled for file in files if file.stem.lower() not in ("classes", "readme")]


def _draw(name: str, image: Path, file: Path | None, tally: Tally) -> Canvas:
    if file is None:
        raise Unusable("image without a label file")
    canvas = Canvas(name, image, tally)
    rows = [line.split() for line in read_text(file, MAX_ROWS_BYTES).splitlines()]
    for line, row in enumerate(rows, 1):
        with canvas.annotation(line):
            if len(row) in (15, 16):
                left, top, right, bottom = map(number, row[4:8])
                concept = VOID if row[0].lower() == "dontcare" else clean_name(row[0])
                canvas.add_box(concept, line, (left, top, right, bottom))
            elif row:
                raise Unusable("line that is no KITTI label", f"{len(row)} values in place of 15")
    if any(len(row) == 16 for row in rows):
        canvas.note(SCORED)
    return canvas


def _read(source: Source, request: Request) -> Dataset:
    files, root = _label_files(source), source.folder
    if not files:
        raise ConceptLensError(f"{source.path} holds no KITTI labels, such as label_2/000000.txt.")
    image_root = (
        request.images
        or (
            root
            if files[0].parent != root
            else subfolder(root.parent, _CAMERAS)
            if _ROLES.search(root.name)
            else None
        )
        or root
    )
    images = [
        each
        for each in walk(image_root, SUFFIXES)
        if each.parent.name != "image_3" and (not source.is_file or each.stem == source.path.stem)
    ]
    pairs = PairedFiles(
        ((key_of(relative_name(each, image_root), _ROLES), each) for each in images),
        ((key_of(relative_name(each, root), _ROLES), each) for each in files),
        Tally(),
    )
    return pairs.dataset("kitti", source.path, request, _draw)


FORMAT = Format("kitti", lambda source: bool(_label_files(source)), _read)
