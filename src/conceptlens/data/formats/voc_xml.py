"""One image's XML file in PASCAL VOC's format. Its boxes count pixels from 1 and include both ends."""

from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

from conceptlens.data.canvas import Canvas
from conceptlens.data.dataset import Region, Tally, Unusable
from conceptlens.data.folders import Stems, portable
from conceptlens.data.text import MAX_ROWS_BYTES, clean_name, number, read_bytes, recorded_size


class _PlainTree(TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise ParseError("it has a DOCTYPE, whose entities are not expanded")


def _parse(file: Path) -> Element:
    content, parser = read_bytes(file, MAX_ROWS_BYTES), XMLParser(target=_PlainTree())
    try:
        parser.feed(content.lstrip())
        root: Element = parser.close()
    except (ParseError, ValueError, LookupError) as error:
        raise Unusable(
            "label file is not valid XML in UTF-8 or a declared encoding", f"{file}: {error}"
        ) from None
    if root.tag != "annotation":
        raise Unusable("XML file is not in PASCAL VOC's format", f"{file} starts with <{root.tag[:40]}>")
    return root


def recognises(file: Path) -> bool:
    try:
        _parse(file)
    except Unusable as fault:
        return "valid XML" in fault.reason  # so that reading it names the fault
    return True


def _draw_object(canvas: Canvas, id: int, element: Element) -> None:
    concept = clean_name(element.findtext("name"))
    difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
    # Roboflow adds <polygon><x1>…</x1><y1>…</y1>…</polygon>.
    if outline := [each.text for each in element.iterfind("polygon/*") if each.tag[1:].isdecimal()]:
        if mask := canvas.polygons(id, [outline]):
            canvas.add(Region(concept, id, mask, difficult=difficult))
    elif (box := element.find("bndbox")) is not None:
        x0, y0, x1, y1 = (number(box.findtext(tag)) for tag in ("xmin", "ymin", "xmax", "ymax"))
        canvas.add_box(
            concept, id, (min(x0, x1) - 1, min(y0, y1) - 1, max(x0, x1), max(y0, y1)), difficult=difficult
        )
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
    for id, element in enumerate(root.iterfind("object"), 1):  # from 1, as in the object masks
        with canvas.annotation(id):
            _draw_object(canvas, id, element)
    return canvas
