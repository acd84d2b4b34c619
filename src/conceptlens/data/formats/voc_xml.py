"""One image's XML file in PASCAL VOC's format. Its boxes count pixels from 1 and include both ends."""

import math
import re
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import Element

from conceptlens.data.canvas import Canvas
from conceptlens.data.dataset import Origin, Region, Tally, Unusable
from conceptlens.data.folders import Stems, portable
from conceptlens.data.text import MAX_ROWS_BYTES, clean_name, is_set, number, read_xml, recorded_size


def _parse(file: Path) -> Element:
    root = read_xml(file, MAX_ROWS_BYTES)
    if root.tag != "annotation":
        raise Unusable("XML file is not in PASCAL VOC's format", f"{file} starts with <{root.tag[:40]}>")
    return root


def recognises(text: bytes) -> bool:
    return re.search(rb"<annotation[\s>]", text) is not None


def difficult_objects(file: Path) -> set[tuple[int, str]]:
    """The number and name of each object that is marked as difficult."""
    objects = enumerate(_parse(file).iterfind("object"), 1)
    return {
        (id, clean_name(each.findtext("name"))) for id, each in objects if is_set(each.findtext("difficult"))
    }


def _draw_object(canvas: Canvas, id: int, element: Element) -> None:
    concept, difficult = clean_name(element.findtext("name")), is_set(element.findtext("difficult"))
    # Roboflow adds <polygon><x1>…</x1><y1>…</y1>…</polygon>.
    if outline := [each.text for each in element.iterfind("polygon/*") if each.tag[1:].isdecimal()]:
        if mask := canvas.polygons(id, [outline]):
            canvas.add(Region(concept, id, mask, difficult=difficult))
    elif (box := element.find("robndbox")) is not None:  # roLabelImg's, whose angle is in radians
        x, y, width, height, angle = (number(box.findtext(tag)) for tag in ("cx", "cy", "w", "h", "angle"))
        upright = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        canvas.add_rotated_box(concept, id, upright, math.degrees(angle % math.tau), difficult=difficult)
    elif (box := element.find("bndbox")) is not None:
        x0, y0, x1, y1 = (number(box.findtext(tag)) for tag in ("xmin", "ymin", "xmax", "ymax"))
        upright = min(x0, x1) - 1, min(y0, y1) - 1, max(x0, x1), max(y0, y1)
        degrees = number(element.findtext("attributes/attribute[name='rotation']/value") or 0)  # CVAT's
        canvas.add_rotated_box(concept, id, upright, degrees, difficult=difficult)
    else:
        raise Unusable("object without a <bndbox>")


def draw(file: Path, stem: str, image: Path | None, images: Stems, tally: Tally) -> Canvas:
    """`image` is the one with the file's own name. Without it, <filename> says which of `images` is meant."""
    root = _parse(file)
    if image is None:
        named = PurePosixPath(portable(root.findtext("filename", ""))).stem
        stem = "".join([*stem.rpartition("/")[:2], named])
        if not (image := images.get(stem)):
            raise Unusable("image not found")
    size = recorded_size(root.findtext("size/height", "").strip(), root.findtext("size/width", "").strip())
    canvas = Canvas(f"{stem}{image.suffix}", image, tally, size, stem)
    canvas.origin = Origin(file)
    for id, element in enumerate(root.iterfind("object"), 1):  # from 1, as in the object masks
        with canvas.annotation(id):
            _draw_object(canvas, id, element)
    return canvas
