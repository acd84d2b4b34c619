"""LabelMe: a JSON file of shapes per image. The shapes are drawn as LabelMe's own exports draw them."""

import base64
import io
import math
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from conceptlens.data import masks, shapes, splits
from conceptlens.data.canvas import VOID, Canvas, scanner
from conceptlens.data.dataset import Dataset, Origin, Region, Request, Rle, Tally, Unusable
from conceptlens.data.folders import Finder, portable, relative_name, walk
from conceptlens.data.formats.base import Format, Source
from conceptlens.data.images import SUFFIXES, Size, decoded, spool_file
from conceptlens.data.text import clean_name, read_json, recorded_size, shown
from conceptlens.errors import ConceptLensError

MAX_POINTS = 100_000
_LINE_WIDTH, _POINT_RADIUS = 10, 5
_FEWEST_POINTS = {
    **dict.fromkeys(("polygon", "oriented_rectangle", "rotation"), 3),
    **dict.fromkeys(("rectangle", "circle", "line", "linestrip", "mask"), 2),
    "point": 1,
}
_IN_WORDS = {1: "one point", 2: "two points", 3: "three points"}


def _recognises(source: Source) -> bool:
    keys = (b'"imagePath"', b'"shape_type"')
    return source.holds({".json"}, lambda text: b'"shapes"' in text and any(key in text for key in keys))


def _bytes(text: Any) -> bytes:
    try:
        return base64.b64decode(text)
    except (TypeError, ValueError):
        raise Unusable("embedded picture is not valid base64") from None


def _embedded_mask(shape: dict[str, Any], corner: np.ndarray, size: Size) -> Rle:
    with decoded(io.BytesIO(_bytes(shape.get("mask"))), "mask", "embedded") as image:
        patch = np.asarray(image.convert("L")) > 0
    return masks.from_patch(patch, int(corner[0]), int(corner[1]), size)


def _rasterise(kind: str, points: np.ndarray, size: Size) -> Rle:
    """Draws on a patch just large enough, so that a small shape on a large image is cheap."""
    if kind in ("circle", "point"):
        radius = math.dist(points[0], points[1]) if kind == "circle" else _POINT_RADIUS
        points = np.array([points[0] - radius, points[0] + radius])
    elif kind == "rectangle":
        points = np.array([points.min(axis=0), points.max(axis=0)]).clip(-1, max(size))
    elif _FEWEST_POINTS[kind] == 3 and len(points := shapes.near(points, size)) < 3:
        return masks.from_box((0, 0, 0, 0), size)
    if np.abs(points).max() > 100 * max(size):
        raise Unusable("shape reaches far outside its image")
    shapes.check_outline([points])
    low = (points.min(axis=0) - _LINE_WIDTH).clip(0, size[::-1]).astype(int)
    high = (points.max(axis=0) + _LINE_WIDTH).clip(0, size[::-1]).astype(int)
    patch = Image.new("1", (int(high[0] - low[0]) + 1, int(high[1] - low[1]) + 1))
    pen, xy = ImageDraw.Draw(patch), (points - low).ravel().tolist()
    if kind in ("line", "linestrip"):
        pen.line(xy, fill=1, width=_LINE_WIDTH)
    else:
        pens = {"circle": pen.ellipse, "point": pen.ellipse, "rectangle": pen.rectangle}
        pens.get(kind, pen.polygon)(xy, fill=1, outline=1)
    return masks.from_patch(np.asarray(patch) > 0, int(low[0]), int(low[1]), size)


def _mask(shape: dict[str, Any], size: Size) -> Rle:
    kind, points = shape.get("shape_type") or "polygon", shapes.points(shape.get("points"))
    if not isinstance(kind, str) or kind not in _FEWEST_POINTS:
        raise Unusable("shape of an unknown type", shown(kind))
    if len(points) < _FEWEST_POINTS[kind]:
        raise Unusable(f"{kind} with fewer than {_IN_WORDS[_FEWEST_POINTS[kind]]}")
    if len(points) > MAX_POINTS:
        raise Unusable(f"shape beyond the limit of {MAX_POINTS:,} points")
    return _embedded_mask(shape, points[0], size) if kind == "mask" else _rasterise(kind, points, size)


def _draw_shapes(canvas: Canvas, listed: list[dict[str, Any]]) -> None:
    """Shapes with one label and one group_id are one object, whose id is its first shape's place."""
    objects: dict[tuple[str, int | str], list[tuple[int, Rle, bool]]] = {}
    void: Rle | None = None
    for place, shape in enumerate(listed):
        with canvas.annotation(place):
            group = shape.get("group_id")
            key = clean_name(shape.get("label")), place if group is None else shown(group)
            mask = _mask(shape, canvas.size)
            if key[0] == VOID:
                void = masks.union([void or mask, mask])
                continue
            void = void and masks.difference(void, mask)  # a later shape lies on top
            objects.setdefault(key, []).append((place, mask, shape.get("shape_type") == "rectangle"))
    if void:
        canvas.add(Region(VOID, 0, void))
    for (concept, _), parts in objects.items():
        places, drawn, boxes = zip(*parts, strict=True)
        canvas.add(Region(concept, places[0], masks.union(drawn), from_box=all(boxes)))


def _image_file(given: PurePosixPath, file: Path, folders: list[Path], find: Finder) -> Path | None:
    """By `imagePath`, by its last part, or by the label file's own name."""
    names = (str(given), given.name, f"{file.stem}{given.suffix}")
    return next(filter(None, (find(folder, name) for folder in folders for name in names)), None)


def _embedded_image(document: dict[str, Any], spool: Path | None) -> Path:
    if not document.get("imageData"):
        raise Unusable("image not found", f"imagePath {shown(document.get('imagePath'))}")
    content = _bytes(document["imageData"])
    return spool_file(content, ".png" if content.startswith(b"\x89PNG") else ".jpg", spool)


def _read(source: Source, request: Request) -> Dataset:
    """The source is one file or a folder of them."""
    path, home, find = source.path, source.folder, Finder()
    found = [path] if source.is_file else walk(path, {".json"})
    files = splits.in_folders({relative_name(file, home): file for file in found}, request.split)
    if not files:
        raise ConceptLensError(f"{path} holds no LabelMe files, which end in .json.")
    labelled, notes = {file.stem for _, file in files}, Tally()
    if path == home and request.split is None:
        for image in walk(home, SUFFIXES):
            if image.stem not in labelled:
                notes.add("image without a label file of its name", relative_name(image, home))

    def draw(name: str, file: Path, tally: Tally) -> Canvas:
        document = read_json(file)
        listed = document.get("shapes") if isinstance(document, dict) else None
        if not isinstance(listed, list) or not all(isinstance(shape, dict) for shape in listed):
            raise Unusable("file has no list of LabelMe shapes")
        given = PurePosixPath(portable(str(document.get("imagePath") or f"{file.stem}.jpg")))
        place = PurePosixPath(name).parent
        folders = [file.parent, file.parent / "images", file.parent.parent / "images"]
        if request.images:
            folders = [request.images / place, request.images]
        image = _image_file(given, file, folders, find)
        size = recorded_size(document.get("imageHeight"), document.get("imageWidth"))
        picture = image or _embedded_image(document, request.spool)
        canvas = Canvas(str(place / (image or given).name), picture, tally, size, file.stem)
        canvas.split = canvas.split or splits.of_folder(home.name)
        canvas.origin = Origin(file)
        _draw_shapes(canvas, listed)
        return canvas

    return Dataset("labelme", scanner(files, draw, notes), len(files), path)


FORMAT = Format("labelme", _recognises, _read)
