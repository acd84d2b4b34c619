"""PASCAL VOC: class masks, object masks, XML boxes and split lists, paired by their names."""

import re
import unicodedata
from contextlib import suppress
from pathlib import Path

import numpy as np

from conceptlens.data import class_lists, id_maps, splits
from conceptlens.data.canvas import Canvas, scanner
from conceptlens.data.class_lists import ClassList
from conceptlens.data.dataset import Dataset, Region, Request, Tally, Unusable
from conceptlens.data.folders import Stems, portable, subfolder, subfolders, walk
from conceptlens.data.formats import voc_xml
from conceptlens.data.formats.base import Format, Source, refuse_unused
from conceptlens.data.images import SUFFIXES
from conceptlens.data.locate import IMAGE_FOLDERS
from conceptlens.data.mask_values import MaskReader, decide
from conceptlens.data.text import read_text
from conceptlens.errors import ConceptLensError

_NAMES = (
    "background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike "
    "person pottedplant sheep sofa train tvmonitor"
)
# The development kit's palette deals an id's bits out to red, green and blue, from their highest bit down.
PALETTE = {
    tuple(sum((id >> (3 * bit + channel) & 1) << (7 - bit) for bit in range(3)) for channel in range(3)): id
    for id in range(256)
}
_CLASS_MASKS = ("SegmentationClass", "SegmentationClassPNG", "SegmentationClassAug")
_OBJECT_MASKS = ("SegmentationObject", "SegmentationObjectPNG")
_XML_FOLDERS = ("Annotations", "xmls", "xml", "labels")


def _roots(folder: Path, depth: int = 2) -> list[Path]:
    if subfolder(folder, ("JPEGImages", *_CLASS_MASKS)):
        return [folder]
    return [root for each in subfolders(folder) for root in _roots(each, depth - 1)] if depth else []


def _mask_files(root: Path, names: tuple[str, ...]) -> Stems:
    """Older LabelMe exports keep arrays in SegmentationClass and the pictures in SegmentationClassPNG."""
    found = (Stems.under(subfolder(root, [name]), SUFFIXES) for name in names)
    return next((stems for stems in found if stems.files), Stems([]))


def _recognises(source: Source) -> bool:
    if source.is_file and source.path.suffix.lower() == ".txt":
        return "ImageSets" in source.path.parts
    has_masks = any(subfolder(root, _CLASS_MASKS) for root in _roots(source.path))
    return has_masks or source.holds({".xml"}, voc_xml.recognises, depth=4)


def _without_roles(stems: Stems) -> Stems:
    """`train/Annotations/a` and `train/images/a` both become `train/a`."""
    roles = {name.lower() for name in (*_XML_FOLDERS, *IMAGE_FOLDERS)}
    return Stems(
        ("/".join([*(each for each in stem.split("/")[:-1] if each.lower() not in roles), path.stem]), path)
        for stem, paths in stems.files.items()
        for path in paths
    )


class _Files:
    """A data set's files by their stems."""

    def __init__(self, root: Path, request: Request) -> None:
        images = request.images or subfolder(root, ("JPEGImages", *IMAGE_FOLDERS)) or root
        self.images = _without_roles(Stems.under(images, SUFFIXES))
        self.xml = _without_roles(Stems.under(subfolder(root, _XML_FOLDERS) or root, {".xml"}))
        self.classes = _mask_files(root, _CLASS_MASKS)
        self.objects = _mask_files(root, _OBJECT_MASKS)
        self.prefers_boxes = bool(self.xml.files) and (request.boxes or not self.classes.files)
        self.stems = self.classes.files | self.xml.files

    def listed(self, file: Path) -> list[str]:
        """A split list's stems. A line may add a suffix, a mask's path, or a class's presence (1, 0, -1)."""
        stems = []
        for line in map(portable, unicodedata.normalize("NFC", read_text(file)).splitlines()):
            if line in self.stems or line in self.images.files:
                stems.append(line)
            elif line and not line.endswith(" -1"):
                forms = (
                    line.rpartition(".")[0],
                    re.sub(r"\s[01]$", "", line).strip(),
                    Path(line.split()[0]).stem,
                )
                stems.append(next((form for form in forms if form in self.stems), line))
        return stems


def _split_lists(root: Path, prefers_boxes: bool) -> dict[str, Path]:
    sets = subfolder(root, ["ImageSets"]) or root / "ImageSets"
    tasks = ["Main", "Segmentation"] if prefers_boxes else ["Segmentation", "Main"]
    for folder in (*(sets / task for task in tasks), sets):
        if lists := {file.stem: file for file in walk(folder, {".txt"}, depth=1)}:
            return lists
    return {}


def _chosen(root: Path, path: Path, files: _Files, split: str | None, notes: Tally) -> list[str]:
    """The stems to read: those of one XML file or list, of one split, or of all splits."""
    if path.suffix.lower() == ".xml":
        splits.choose({}, split)  # one image has none, which this says
        return [stem for stem, paths in files.xml.files.items() if path in paths]
    lists = {path.stem: path} if path.is_file() else _split_lists(root, files.prefers_boxes)
    if not lists:
        unlabelled = files.images.files if subfolder(root, IMAGE_FOLDERS) else {}
        return [stem for stem, _ in splits.in_folders(files.stems | unlabelled, split)]
    stems = {stem for file in splits.choose(lists, split).values() for stem in files.listed(file)}
    if split is None and not path.is_file():
        for stem in sorted(files.stems.keys() - stems):
            Unusable("image in no split list").count(notes, stem)
    return sorted(stems)


def _draw_objects(canvas: Canvas, ids: np.ndarray, file: Path, xml: Path | None, classes: ClassList) -> None:
    """One region for each object. What a class covers outside all objects is one more region."""
    pixels, difficult = id_maps.read_pixels(file), set()
    with suppress(Unusable):  # the masks are whole without the XML file
        difficult = voc_xml.difficult_objects(xml) if xml else set()
    objects = pixels if pixels.ndim == 2 else _object_colours(file, pixels)
    for value, object_id, mask in id_maps.separate_objects(ids, objects):
        with canvas.annotation(object_id):
            class_id = classes.mapping.get(value, value)
            concept = id_maps.concept(classes, class_id)
            canvas.add(
                Region(
                    concept,
                    object_id or f"class {class_id}",
                    mask,
                    difficult=(object_id, concept) in difficult,
                )
            )


def _draw_masks(stem: str, path: Path, files: _Files, reader: MaskReader, tally: Tally) -> Canvas:
    if not (mask := files.classes.get(stem)):
        return Canvas(f"{stem}{path.suffix}", path, tally, id=stem)
    ids = reader.read(mask)
    canvas = Canvas(f"{stem}{path.suffix}", path, tally, id_maps.size_of(ids), stem)
    if (objects := files.objects.get(stem)) and reader.values != "objects":
        _draw_objects(canvas, ids, objects, files.xml.get(stem), reader.classes)
    else:
        reader.draw(canvas, ids)
    return canvas


def _object_colours(path: Path, pixels: np.ndarray) -> np.ndarray:
    try:
        return id_maps.read_ids(path, PALETTE)
    except Unusable:
        return id_maps.packed(pixels)  # any colours tell objects apart


def root_of(path: Path) -> Path:
    if path.suffix.lower() == ".txt" and path.is_file():
        return next((each.parent for each in path.parents[:2] if each.name == "ImageSets"), path.parent)
    folder = path.parent if path.is_file() else path
    if folder.name.lower() in {name.lower() for name in (*_XML_FOLDERS, *_CLASS_MASKS)}:
        return folder.parent if subfolder(folder.parent, IMAGE_FOLDERS) else folder
    roots = _roots(folder, depth=0 if path.is_file() else 2)
    if len(roots) > 1:
        raise ConceptLensError(f"{folder} holds several data sets. Give one: {', '.join(map(str, roots))}.")
    return roots[0] if roots else folder


def _mask_reader(root: Path, files: _Files, request: Request, notes: Tally) -> MaskReader:
    if not files.classes.files:
        refuse_unused(request, ["images"], "voc")
        return MaskReader("classes", ClassList())
    paths = [each[0] for each in files.classes.files.values()]
    standard = ClassList(dict(enumerate(_NAMES.split())), PALETTE)
    return decide(paths, class_lists.find(root, request), request.mask_values, notes, root.name, standard)


def _splits(root: Path, path: Path, files: _Files) -> dict[str, str | None]:
    """The split of each stem that a list such as `val.txt` holds."""
    lists = {path.stem: path} if path.suffix == ".txt" else _split_lists(root, files.prefers_boxes)
    usual = [name for name in lists if splits.of_folder(name)]
    usual.sort(key=lambda name: name != "trainval")  # it comes first, so that train and val replace it
    return {stem: splits.of_folder(name) for name in usual for stem in files.listed(lists[name])}


def _read(source: Source, request: Request) -> Dataset:
    """The source is a data set's folder, one of its split lists or one of its XML files."""
    path, notes = source.path, Tally()
    root = root_of(path)
    files = _Files(root, request)
    if not files.stems:
        raise ConceptLensError(f"{root} holds neither XML files nor masks in {_CLASS_MASKS[0]}.")
    reader, split_of = _mask_reader(root, files, request, notes), _splits(root, path, files)

    def draw(stem: str, _: object, tally: Tally) -> Canvas:
        image, xml = files.images.get(stem), files.xml.get(stem)
        if xml and (request.boxes or not files.classes.get(stem)):
            canvas = voc_xml.draw(xml, stem, image, files.images, tally)
        elif image:
            canvas = _draw_masks(stem, image, files, reader, tally)
        else:
            raise Unusable("image not found")
        canvas.split = split_of.get(stem) or canvas.split or splits.of_folder(root.name)
        return canvas

    stems = [(stem, None) for stem in _chosen(root, path, files, request.split, notes)]
    kind = "objects" if files.objects.files or files.prefers_boxes else reader.kind
    return Dataset("voc", scanner(stems, draw, notes), len(stems), path, reader.classes.categories, kind=kind)


FORMAT = Format("voc", _recognises, _read, (".xml",), ("images", "class_names", "mask_values"))
