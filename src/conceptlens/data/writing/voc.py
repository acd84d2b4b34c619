"""Corrects PASCAL VOC's XML files. A file that no edit is about is copied as it is."""

import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement, TreeBuilder, XMLParser

import numpy as np

from conceptlens.data import shapes
from conceptlens.data.dataset import LabelledImage
from conceptlens.data.folders import is_file
from conceptlens.data.formats.voc import root_of
from conceptlens.data.images import Size
from conceptlens.data.text import number
from conceptlens.data.writing.base import Originals, Writer
from conceptlens.data.writing.edits import Addition, Change, Edits, plain
from conceptlens.data.writing.files import copy_folder, encoded_like, ending, line_end, link_image, write_file

_SIDES = ("xmin", "ymin", "xmax", "ymax")
_FROM_ONE = np.array([1, 1, 0, 0])  # VOC counts pixels from 1 and includes both ends


def _set(elements: Sequence[Element], values: np.ndarray) -> None:
    """Whole numbers stay whole, because many programs read them with `int`."""
    digits = 2 if any("." in (each.text or "") for each in elements) else 0
    for element, value in zip(elements, values.ravel(), strict=True):
        element.text = str(plain(value, digits))


def _children(parent: Element, tags: Sequence[str]) -> list[Element]:
    found = [each for tag in tags if (each := parent.find(tag)) is not None]
    return found if len(found) == len(tags) else []


def _move(element: Element, change: Change, size: Size) -> None:
    for box in element.iterfind(".//bndbox" if change.shifted else "bndbox"):
        if sides := _children(box, _SIDES):
            corners = (
                np.sort(shapes.points([number(each.text) for each in sides]), axis=0).ravel() - _FROM_ONE
            )
            _set(sides, change.points(corners.reshape(2, 2), size).ravel() + _FROM_ONE)
    if outline := [each for each in element.iterfind("polygon/*") if str(each.tag)[1:].isdecimal()]:
        _set(outline, change.points(shapes.points([each.text for each in outline]), size))
    for box in element.iterfind("robndbox"):  # it keeps its angle
        if values := _children(box, ("cx", "cy", "w", "h")):
            centre, extent = shapes.points([each.text for each in values])
            start, end = change.points(np.array([centre - extent / 2, centre + extent / 2]), size)
            _set(values, np.array([(start + end) / 2, end - start]))


def _with_texts(parent: Element, **texts: object) -> Element:
    for tag, text in texts.items():
        SubElement(parent, tag).text = str(text)
    return parent


def _add(root: Element, added: Addition) -> None:
    element = _with_texts(Element("object"), name=added.concept, pose="Unspecified", truncated=0, difficult=0)
    sides = np.rint(added.box).astype(int) + _FROM_ONE
    _with_texts(SubElement(element, "bndbox"), **dict(zip(_SIDES, sides, strict=True)))
    if len(root) and root.text and root.text.isspace():
        ElementTree.indent(element, root.text.rpartition("\n")[2], level=1)
        element.tail, root[-1].tail = root[-1].tail, root.text
    root.append(element)


def _remove(root: Element, element: Element) -> None:
    if len(root) > 1 and element is root[-1]:
        root[-2].tail = element.tail
    root.remove(element)


def _empty_file(image: LabelledImage) -> bytes:
    root = _with_texts(Element("annotation"), filename=image.path.name)
    _with_texts(SubElement(root, "size"), width=image.size[1], height=image.size[0], depth=3)
    ElementTree.indent(root, "\t")
    return ElementTree.tostring(root) + b"\n"


def _corrected(original: bytes, edits: Edits) -> bytes:
    """The reader has accepted `original`, so it declares no entities."""
    root = ElementTree.fromstring(original.lstrip(), XMLParser(target=TreeBuilder(insert_comments=True)))
    objects = dict(enumerate(root.iterfind("object"), 1))
    for change in edits.changes:
        element = objects[int(change.region.id)]
        if change.removed:
            _remove(root, element)
        if change.concept:
            _children(element, ["name"])[0].text = change.concept
        if change.box:
            _move(element, change, edits.image.size)
    for added in edits.additions:
        _add(root, added)
    before = original.decode("utf-8-sig", errors="replace")
    prolog = before[: max(before.find("<annotation"), 0)]
    prolog = re.sub(r"""(encoding=["'])(?!utf-8)[^"']*""", r"\1utf-8", prolog, flags=re.IGNORECASE)
    text = ElementTree.tostring(root, "unicode").replace("\n", line_end(before))
    return encoded_like(prolog + text + ending(before), original)


def _label_file(image: LabelledImage, images: Sequence[LabelledImage]) -> Path:
    """For an image without a file, the place for one: with those of the images that lie nearest."""
    if image.origin:
        return image.origin.path
    labelled = [(each.path.parent, each.origin.path) for each in images if each.origin]
    model = next((file for folder, file in labelled if folder == image.path.parent), labelled[0][1])
    return model.with_stem(image.path.stem)


def _write(originals: Originals, edits: Sequence[Edits], target: Path) -> Path:
    source, root = originals.source, root_of(originals.source)
    copy_folder(root, target)
    for image in originals.images:
        if not image.path.is_relative_to(root):
            link_image(image.path, target / "JPEGImages" / image.name)
    for each in edits:
        file = _label_file(each.image, originals.images)
        original = file.read_bytes() if each.image.origin else _empty_file(each.image)
        write_file(target / file.relative_to(root), _corrected(original, each))
    return target / source.relative_to(root) if is_file(source) else target


WRITER = Writer(_write)
