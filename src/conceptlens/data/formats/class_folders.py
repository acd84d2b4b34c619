"""Class folders, `CLASS/image.jpg` or `SPLIT/CLASS/image.jpg`, as torchvision's ImageFolder reads them."""

from pathlib import Path

from conceptlens.data import class_lists, splits
from conceptlens.data.canvas import Canvas, scanner
from conceptlens.data.dataset import Dataset, Request, Tally, Unusable
from conceptlens.data.folders import relative_name, subfolders, walk
from conceptlens.data.images import SUFFIXES
from conceptlens.data.locate import IMAGE_FOLDERS
from conceptlens.data.text import clean_name
from conceptlens.errors import ConceptLensError


def _with_images(folder: Path) -> list[Path]:
    return [each for each in subfolders(folder) if any(walk(each, SUFFIXES))]


def _unwrapped(folder: Path) -> Path:
    """Goes down while there is one subfolder that holds further ones, as unpacking an archive leaves them."""
    for _ in range(4):
        found = _with_images(folder)
        if len(found) != 1 or not _with_images(found[0]):
            break
        folder = found[0]
    return folder


def _parts(root: Path) -> list[Path]:
    """The folders that hold class folders: one for each split, or else the root.

    A class may be named `train`, so a split is a folder of that name which holds folders.
    """
    found = _with_images(root)
    named = [each for each in found if splits.of_folder(each.name)]
    has_splits = len(named) == len(found) or any(len(_with_images(each)) > 1 for each in named)
    return [_unwrapped(each) for each in found] if has_splits else [root]


def recognises(folder: Path) -> bool:
    names = {each.name for part in _parts(_unwrapped(folder)) for each in _with_images(part)}
    return len(names) > 1 and not names & {"images", *IMAGE_FOLDERS[1:3]}


def read(folder: Path, request: Request) -> Dataset:
    root = _unwrapped(folder)
    labels: dict[str, str | None] = {}
    for part in _parts(root):
        for image in walk(part, SUFFIXES):
            first, below, _ = relative_name(image, part).partition("/")
            labels[relative_name(image, root)] = first if below else None
    labels |= {image.name: None for image in walk(root, SUFFIXES, depth=1)}
    found = sorted({label for label in labels.values() if label})
    if not found:
        raise ConceptLensError(f"{folder} holds no class folders. Put each class's images in a subfolder.")
    concepts, categories = class_lists.name_labels(list(map(clean_name, found)), request)
    has_splits = _parts(root) != [root]

    def split_of(name: str) -> str:
        return name.partition("/")[0] if has_splits and "/" in name else root.name

    def draw(name: str, label: str | None, tally: Tally) -> Canvas:
        if label is None:
            raise Unusable("image in no class folder")
        canvas = Canvas(name, root / name, tally, id=name)
        canvas.split = splits.of_folder(split_of(name))  # never the class's folder, which may be `train`
        canvas.add_class(concepts[clean_name(label)])
        return canvas

    parts = {split_of(name): None for name in labels if has_splits or splits.of_folder(root.name)}
    chosen = splits.choose(parts, request.split)
    items = sorted(item for item in labels.items() if not request.split or split_of(item[0]) in chosen)
    return Dataset("class-folders", scanner(items, draw), len(items), folder, categories, kind="classes")
