"""Cityscapes: `gtFine/SPLIT/CITY/*_instanceIds.png` beside `leftImg8bit/SPLIT/CITY/*_leftImg8bit.png`.

A pixel of an object holds 1000 × its class + a count; any other holds its class. The benchmark's 19 classes
are the concepts, and the classes that it leaves out of its evaluation are void.
"""

import re
from pathlib import Path

from conceptlens.data import id_maps, splits
from conceptlens.data.canvas import VOID, Canvas, scanner
from conceptlens.data.dataset import Dataset, LabelKind, Region, Request, Tally, Unusable
from conceptlens.data.folders import Stems, relative_name, subfolders, walk
from conceptlens.data.formats.base import Format, Source
from conceptlens.data.images import SUFFIXES
from conceptlens.errors import ConceptLensError

_GROUPS = {
    "flat": {7: "road", 8: "sidewalk"},
    "construction": {11: "building", 12: "wall", 13: "fence"},
    "object": {17: "pole", 19: "traffic light", 20: "traffic sign"},
    "nature": {21: "vegetation", 22: "terrain"},
    "sky": {23: "sky"},
    "human": {24: "person", 25: "rider"},
    "vehicle": {26: "car", 27: "truck", 28: "bus", 31: "train", 32: "motorcycle", 33: "bicycle"},
}
_CLASSES: dict[int | str, str] = {id: name for group in _GROUPS.values() for id, name in group.items()}
_FIRST_OBJECT, _LAST = 24, 33
_KINDS = ("gtFine_instanceIds", "gtFine_labelIds", "gtCoarse_instanceIds", "gtCoarse_labelIds")  # best first
_LABEL = re.compile(rf"(.+)_({'|'.join(_KINDS)})")
_IMAGES = "leftImg8bit"


def _near(folder: Path) -> list[Path]:
    """The subfolders, or those of the only one, as unpacking an archive leaves them."""
    found = subfolders(folder)
    return found + subfolders(found[0]) if len(found) == 1 else found


def _recognises(source: Source) -> bool:
    """By its folders, or in other folders by the names of its files."""
    if source.is_file:
        return False
    nearby = [source.path, *source.path.parents[:2], *_near(source.path)]
    if any(each.name.startswith(("gtFine", "gtCoarse")) for each in nearby):
        return True
    stems = [path.stem for path in source.files(SUFFIXES, depth=4)]
    return any(stem.endswith(_IMAGES) for stem in stems) and any(stem.endswith(_KINDS) for stem in stems)


def _labels(folder: Path) -> dict[str, Path]:
    """`SPLIT/CITY/FRAME` → its best label file."""
    found = [(match, path) for path in walk(folder, {".png"}) if (match := _LABEL.fullmatch(path.stem))]
    found.sort(key=lambda pair: -_KINDS.index(pair[0][2]))
    below = (re.split(r".*/gt(?:Fine|Coarse)[^/]*", path.parent.as_posix()) for _, path in found)
    return {
        f"{place[-1] if len(place) > 1 else ''}/{match[1]}".lstrip("/"): path
        for (match, path), place in zip(found, below, strict=True)
    }


def _image_folders(folder: Path) -> list[Path]:
    for home in (folder, *folder.parents[:4]):
        if found := [each for each in _near(home) if each.name.startswith(_IMAGES)]:
            return [each for each in found if each.name == _IMAGES] or found
    if found := sorted({path.parent for path in walk(folder, SUFFIXES) if path.stem.endswith(_IMAGES)}):
        return found
    raise ConceptLensError(f"No {_IMAGES} folder is near {folder}. Give the images' folder with --images.")


def _read(source: Source, request: Request) -> Dataset:
    folder = source.path
    # Outside `gtFine`, a frame's name has no folders, and only its file's path shows the split.
    found = {
        name if "/" in name else relative_name(path, folder): (name, path)
        for name, path in _labels(folder).items()
    }
    chosen = splits.in_folders(found, request.split)
    labels, split_of = (
        [label for _, label in chosen],
        {path: splits.of_folders(key) for key, (_, path) in chosen},
    )
    if not labels:
        raise ConceptLensError(f"{folder} holds no Cityscapes labels, such as *_{_KINDS[0]}.png.")
    homes = [request.images] if request.images else _image_folders(folder)
    files = dict.fromkeys(path for home in homes for path in walk(home, SUFFIXES))
    images = Stems((path.stem.removesuffix(f"_{_IMAGES}"), path) for path in files)

    def draw(name: str, label: Path, tally: Tally) -> Canvas:
        place, slash, frame = name.rpartition("/")
        if not (path := images.get(frame, within=place)):
            raise Unusable("image not found")
        ids = id_maps.read_ids(label, {})
        canvas = Canvas(
            f"{place}{slash}{path.name}", path, tally, id_maps.size_of(ids), frame, split_of[label]
        )
        # Where objects are numbered, one without a number is a crowd. `labelIds` numbers none.
        numbered = "instanceIds" in label.name
        for id, mask in id_maps.separate(ids):
            kind = id // 1000 if id >= 1000 else id
            if kind > _LAST:
                canvas.skip(id, "id that is no Cityscapes class")
            else:
                crowd = numbered and _FIRST_OBJECT <= id < 1000
                canvas.add(Region(_CLASSES.get(kind, VOID), id, mask, crowd=crowd))
        return canvas

    groups = {name: group for group, members in _GROUPS.items() for name in members.values()}
    kind: LabelKind = "objects" if any("instanceIds" in path.name for _, path in labels) else "semantic"
    return Dataset("cityscapes", scanner(labels, draw), len(labels), folder, dict(_CLASSES), groups, kind)


FORMAT = Format("cityscapes", _recognises, _read)
