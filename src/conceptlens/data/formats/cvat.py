"""CVAT's own XML, "CVAT for images" and "CVAT for video" (docs.cvat.ai, XML annotation format 1.1)."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from conceptlens.data import masks, shapes
from conceptlens.data.canvas import Canvas
from conceptlens.data.dataset import Dataset, Region, Request, Rle, Unusable
from conceptlens.data.folders import portable
from conceptlens.data.formats.base import Source
from conceptlens.data.formats.listed import Listed, listed_format, read_listed
from conceptlens.data.images import Size, check_size
from conceptlens.data.text import MAX_LABEL_BYTES, clean_name, is_set, number, peek, read_xml, whole
from conceptlens.errors import ConceptLensError

Shape = tuple[str | None, Element]  # its label, which in a video is its track's


def _files(source: Source) -> list[Path]:
    return [
        file for file in source.files({".xml"})[:16] if re.search(rb"<annotations[\s>]", peek(file)[:1000])
    ]


def _numbers(element: Element, *names: str) -> list[float]:
    return [number(element.get(name)) for name in names]


def _painted(element: Element, size: Size) -> Rle:
    """Run lengths along the rows of a patch, which start with a run of background."""
    left, top, width, height = (whole(element.get(name)) for name in ("left", "top", "width", "height"))
    check_size((height, width), "mask")
    runs = [whole(each) for each in element.get("rle", "").split(",")]
    if (
        min(*runs, width - 1, height - 1) < 0
        or sum(runs) != width * height
        or max(abs(left), abs(top)) > 2**31
    ):
        raise Unusable("damaged run-length mask")
    return masks.from_patch(
        np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width), left, top, size
    )


def _draw_shape(canvas: Canvas, id: int, concept: str, element: Element) -> None:
    degrees = number(element.get("rotation", 0))
    difficult = is_set(element.findtext("attribute[@name='difficult']"))
    if element.tag == "box":
        x0, y0, x1, y1 = _numbers(element, "xtl", "ytl", "xbr", "ybr")
        canvas.add_rotated_box(concept, id, (x0, y0, x1, y1), degrees, difficult=difficult)
        return
    if element.tag == "polygon":
        mask = canvas.polygons(id, [re.split("[,;]", element.get("points", "").strip("; "))])
    elif element.tag == "ellipse":
        mask = canvas.polygons(
            id, [shapes.rotated(shapes.ellipse(*_numbers(element, "cx", "cy", "rx", "ry")), degrees)]
        )
    elif element.tag == "mask":
        mask = _painted(element, canvas.size)
    else:
        raise Unusable("annotation that covers no area", f"<{element.tag[:40]}>")
    if mask:
        canvas.add(Region(concept, id, mask, difficult=difficult))


def _draw_shapes(canvas: Canvas, listed: list[Shape]) -> None:
    """An id is the shape's place in its image. Shapes with one label and one group_id are one object."""
    groups = defaultdict(list)
    for id, (label, element) in enumerate(listed):
        with canvas.annotation(id):
            _draw_shape(canvas, id, clean_name(label), element)
            if element.get("group_id", "0") != "0":
                groups[clean_name(label), element.get("group_id")].append(id)
    canvas.join(groups.values())


def _draw_tags(canvas: Canvas, listed: list[Shape]) -> None:
    canvas.add_class(*(clean_name(label) for label, _ in listed))


def _images(root: Element) -> list[Listed[list[Shape]]]:
    """A subset's images lie in a folder of its name, and may have the names of another's."""
    elements = root.findall("image")
    several = len({each.get("subset") for each in elements}) > 1
    listed = []
    for each in elements:
        name, subset = portable(each.get("name", "")), each.get("subset")
        place = f"{subset}/{name}" if subset else name
        labels = [(shape.get("label"), shape) for shape in each]
        size = each.get("height"), each.get("width")
        listed.append(Listed(place if several else name, labels, size=size, split=subset, place=place))
    return listed


def _frames(file: Path, root: Element) -> list[Listed[list[Shape]]]:
    """A track has a shape for each frame, and ends with one that is `outside`."""
    if len({track.get("task_id") for track in root.iterfind("track")}) > 1:
        raise ConceptLensError(f"{file} holds the tracks of several videos. Export it as CVAT for images.")
    frames = defaultdict(list)
    for track in root.iterfind("track"):
        for shape in track:
            if shape.get("frame") is not None and not is_set(shape.get("outside")):
                frames[whole(shape.get("frame"))].append((track.get("label"), shape))
    size = root.findtext(".//original_size/height"), root.findtext(".//original_size/width")
    return [Listed(f"frame_{frame:06}.png", labels, frame, size) for frame, labels in frames.items()]


def _read_file(file: Path, request: Request) -> Dataset:
    root = read_xml(file, MAX_LABEL_BYTES)
    if root.tag != "annotations":
        raise ConceptLensError(f"{file} is not CVAT's XML, which starts with <annotations>.")
    images = _images(root) or _frames(file, root)
    if {element.tag for image in images for _, element in image.labels} == {"tag"}:
        return replace(read_listed("cvat", file, images, _draw_tags, request), kind="classes")
    return read_listed("cvat", file, images, _draw_shapes, request)


FORMAT = listed_format("cvat", _files, _read_file)
