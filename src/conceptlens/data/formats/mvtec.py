"""MVTec AD: `ground_truth/DEFECT/000_mask.png` is the mask of `test/DEFECT/000.png`.

Each kind of defect is a concept. The images in folders named `good` have none.
"""

from dataclasses import replace
from pathlib import Path

from conceptlens.data import binary_masks, id_maps, masks, splits
from conceptlens.data.canvas import Canvas
from conceptlens.data.dataset import Dataset, Region, Request, Tally, Unusable
from conceptlens.data.folders import is_folder, relative_name, walk
from conceptlens.data.formats.base import Format, Source
from conceptlens.data.formats.paired import PairedFiles
from conceptlens.data.images import SUFFIXES
from conceptlens.data.text import clean_name
from conceptlens.errors import ConceptLensError

_MASKS = "ground_truth"


def _products(source: Source) -> list[Path]:
    """The folders that hold `ground_truth`: the publisher's archive has one for each product."""
    folders = {path.parent for path in source.files({".png"}, depth=5) if path.stem.endswith("_mask")}
    defects = (each for each in folders if each.parent.name == _MASKS and not splits.of_folder(each.name))
    return sorted({each.parents[1] for each in defects})


def _recognises(source: Source) -> bool:
    return any(is_folder(product / "test") for product in _products(source))


def _keyed(folder: Path, prefix: str) -> list[tuple[str, Path]]:
    return [(prefix + relative_name(path.with_suffix(""), folder), path) for path in walk(folder, SUFFIXES)]


def _read(source: Source, request: Request) -> Dataset:
    products = _products(source)
    if not products:
        raise ConceptLensError(f"{source.path} holds no MVTec masks, such as {_MASKS}/crack/000_mask.png.")
    if request.images and len(products) > 1:
        raise ConceptLensError(f"{source.path} holds several products. With --images, give one of them.")
    images, labels = [], []
    concepts: dict[Path, str] = {}
    for product in products:
        prefix = f"{product.name}/" if len(products) > 1 else ""
        own = _keyed(product / _MASKS, f"{prefix}test/")
        concepts |= {path: clean_name(prefix + path.parent.name) for _, path in own}
        labels += own
        images += _keyed(request.images or product / "test", f"{prefix}test/")
        if not request.images and source.path.name != _MASKS:
            images += [
                each
                for split in ("train", "validation")
                for each in _keyed(product / split, f"{prefix}{split}/")
            ]
    ids = {concept: id for id, concept in enumerate(sorted(set(concepts.values())), 1)}

    def draw(name: str, image: Path, mask: Path | None, tally: Tally) -> Canvas:
        if mask is None and image.parent.name != "good":
            raise Unusable("image without a mask")
        if mask is None:
            return Canvas(name, image, tally)
        defect = binary_masks.foreground(binary_masks.read_tones(mask), None)
        canvas = Canvas(name, image, tally, id_maps.size_of(defect))
        canvas.add(Region(concepts[mask], ids[concepts[mask]], masks.encode(defect)))
        return canvas

    dataset = PairedFiles(images, labels, Tally()).dataset("mvtec", source.path, request, draw)
    return replace(dataset, categories={id: concept for concept, id in ids.items()}, kind="semantic")


FORMAT = Format("mvtec", _recognises, _read)
