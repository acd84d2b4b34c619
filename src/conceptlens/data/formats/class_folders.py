"""Class folders, `CLASS/image.jpg` or `SPLIT/CLASS/image.jpg`, as torchvision's ImageFolder reads them."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from conceptlens.data import class_lists, splits
from conceptlens.data.canvas import Canvas, scanner
from conceptlens.data.dataset import Dataset, Origin, Request, Tally, Unusable
from conceptlens.data.folders import is_file, relative_name, subfolders, walk
from conceptlens.data.formats.base import Format, Source
from conceptlens.data.formats.mask_folders import looks_like_mask
from conceptlens.data.images import SUFFIXES
from conceptlens.data.text import clean_name
from conceptlens.errors import ConceptLensError


def _with_images(folder: Path) -> list[Path]:
    """The subfolders that hold images. A study that was written among them is none of them."""
    found = (each for each in subfolders(folder) if not is_file(each / "manifest.json"))
    return [each for each in found if any(walk(each, SUFFIXES))]


def _unwrapped(folder: Path) -> Path:
    """Goes down while there is one subfolder that holds further ones, as unpacking an archive leaves them."""
    for _ in range(4):
        found = _with_images(folder)
        if len(found) != 1 or not (found[0].name == folder.name or _with_images(found[0])):
            break
        folder = found[0]
    return folder


def _parts(root: Path) -> list[Path]:
    """The folders that hold class folders: one for each split, or else the root.

    A class may be named `train`, so a split is a folder of that name which holds folders.
    """
    found = _with_images(root)
    named = [each for each in found if splits.of_folder(each.name)]
    has_splits = len(named) == len(found) or any(len(_with_images(_unwrapped(each))) > 1 for each in named)
    return [_unwrapped(each) for each in found] if has_splits else [root]


def _recognises(source: Source) -> bool:
    names = {each.name for part in _parts(_unwrapped(source.path)) for each in _with_images(part)}
    return len(names) > 1 and not any(name.lower() in ("images", "jpegimages", "imgs") for name in names)


def _refuse_masks(folders: list[Path]) -> None:
    """Two folders whose files have the same names, one of them flat pictures, are images and their masks."""
    if len(folders) != 2:
        return
    files = [{path.stem: path for path in islice(walk(folder, SUFFIXES), 8)} for folder in folders]
    if files[0].keys() == files[1].keys():
        flat = [all(map(looks_like_mask, each.values())) for each in files]
        if sum(flat) == 1:
            masks, images = folders if flat[0] else folders[::-1]
            raise ConceptLensError(
                f"{masks} seems to hold the masks of the images in {images}. If so, give it as the data, "
                "with --images for the other. If they are two classes, list them in a CSV of file and label."
            )


def _note_unread(source: Source, root: Path, parts: list[Path], names: Iterable[str], notes: Tally) -> None:
    """Images outside the class folders, and files that may be labels of another kind."""
    for folder in dict.fromkeys([root, *parts]):
        for image in walk(folder, SUFFIXES, depth=1):
            Unusable("image in no class folder").count(notes, relative_name(image, root))
    stems = {name.rpartition(".")[0] for name in names}
    for file in source.files((".json", ".xml", ".txt", ".csv"), depth=5):
        if file.suffix == ".csv" or relative_name(file.with_suffix(""), root) in stems:
            notes.add(
                "file that is not read, because the folders are the classes", relative_name(file, source.path)
            )


def _read(source: Source, request: Request) -> Dataset:
    root, notes = _unwrapped(source.path), Tally()
    parts = _parts(root)
    labels: dict[str, tuple[str, str, Path]] = {}  # image → its split, its class and the class's folder
    for part in parts:
        split = root.name if part == root else relative_name(part, root).partition("/")[0]
        _refuse_masks(folders := _with_images(part))
        for folder in folders:
            labels |= {
                relative_name(image, root): (split, clean_name(folder.name), folder)
                for image in walk(folder, SUFFIXES)
            }
    if not labels:
        raise ConceptLensError(
            f"{source.path} holds no class folders. Put each class's images in a subfolder."
        )
    _note_unread(source, root, parts, labels, notes)
    concepts, categories = class_lists.name_labels(
        sorted({label for _, label, _ in labels.values()}), request
    )

    def draw(name: str, found: tuple[str, str, Path], tally: Tally) -> Canvas:
        canvas = Canvas(name, root / name, tally, id=name)
        canvas.split = splits.of_folder(found[0])  # never the class's folder, which may be named `train`
        canvas.origin = Origin(found[2])
        canvas.add_class(concepts[found[1]])
        return canvas

    named = {split: None for split, _, _ in labels.values() if parts != [root] or splits.of_folder(split)}
    chosen = splits.choose(named, request.split)
    items = sorted((name, found) for name, found in labels.items() if not request.split or found[0] in chosen)
    return Dataset(
        "class-folders", scanner(items, draw, notes), len(items), source.path, categories, kind="classes"
    )


FORMAT = Format("class-folders", _recognises, _read, takes=("class_names",))
