"""Writes a real study from given vectors, with pictures of coloured boxes and without a model."""

from pathlib import Path

import numpy as np
from PIL import Image

from conceptlens.analysis.groups import DESCRIPTOR_SIZE
from conceptlens.data import masks
from conceptlens.data.image_file import ImageFile
from conceptlens.data.images import file_digest
from conceptlens.files import digest
from conceptlens.store import writer
from conceptlens.store.folder import StudyFolder
from conceptlens.store.image_arrays import ImageArrayWriter
from conceptlens.store.index import write_index
from conceptlens.store.manifest import FORMAT, DataRecord, LayerShape, Manifest, ModelRecord
from conceptlens.store.shards import write_shard

HEIGHT, WIDTH, CELL = 96, 128, 16


def synthetic_study(
    path,
    vectors,
    concepts,
    *,
    images=None,
    boxes=None,
    status=None,
    iou=None,
    context=None,
    supercategories=None,
    recipe="ridge",
    pictures=64,
    seed=0,
    descriptors=None,
    splits=None,
):
    """`vectors` is n × C, or a dict of those by layer. Sample i is row i, and has annotation id i + 1.

    `images` gives each sample's image number (default: its own), which is also the image id, and `boxes` its
    (x0, y0, x1, y1) in the 96 × 128 image. Only `pictures` are drawn, and further images repeat them in files
    of their own. Each image is a group of its own, unless `descriptors` (one for each image) say otherwise.
    """
    path, rng, n = Path(path), np.random.default_rng(seed), len(concepts)
    layers = vectors if isinstance(vectors, dict) else {"layer": vectors}
    images = np.arange(n) if images is None else np.asarray(images)
    if boxes is None:
        corner = rng.integers(0, (WIDTH - 48, HEIGHT - 48), (n, 2))
        boxes = np.hstack([corner, corner + rng.integers(12, 48, (n, 2))])
    settings = {"recipe": recipe, "seed": seed, "per_instance": False}
    model = ModelRecord(
        "synthetic", None, {}, digest(*(v.tobytes() for v in layers.values())), [HEIGHT, WIDTH]
    )
    shapes = [LayerShape(name, v.shape[1], HEIGHT // CELL, WIDTH // CELL) for name, v in layers.items()]
    path.mkdir(parents=True, exist_ok=True)
    manifest = writer.start(path, Manifest(model, shapes, settings, {}))

    files = _draw(path / "images", images, boxes, pictures, rng)
    files = _one_file_each(path, files, np.unique(images), pictures, descriptors)
    samples, regions = [], []
    for row, (number, concept, box) in enumerate(zip(images.tolist(), concepts, boxes, strict=True)):
        x0, y0, x1, y1 = map(int, box)
        mask = np.zeros((HEIGHT, WIDTH), bool)
        mask[y0:y1, x0:x1] = True
        name, content = files[number]
        shared = {
            "key": digest(str(row)),
            "id": digest(str(row)),
            "split": None if splits is None else splits[number],
            "image": f"{number:06}.png",
            "image_id": str(number),
            "height": HEIGHT,
            "input_height": HEIGHT,
            "input_width": WIDTH,
            "width": WIDTH,
            "concept": str(concept),
            "area": (x1 - x0) * (y1 - y0) / mask.size,
            "box": [x0, y0, x1, y1],
            "mask": masks.encode(mask)["counts"],
            "from_box": False,
        }
        ids = [str(row + 1)]
        samples.append({**shared, "path": name, "digest": content, "upright": True, "annotation_ids": ids})
        regions.append({**shared, "annotation_id": ids[0], "crowd": False, "difficult": False})

    columns = [_columns(v, np.asarray(boxes), status, iou, context, rng) for v in layers.values()]
    for start in range(0, n, 512):
        part = slice(start, start + 512)
        keys = [sample["key"] for sample in samples[part]]
        write_shard(path, keys, [{name: v[part] for name, v in layer.items()} for layer in columns])
    index = write_index(
        path,
        {
            "images": {each["image"]: each for each in samples}.values(),
            "samples": samples,
            "regions": regions,
        },
    )
    categories = [[number, name] for number, name in enumerate(sorted(set(map(str, concepts))), 1)]
    writer.commit(
        path,
        manifest,
        DataRecord(index, "images", "coco", None, categories, supercategories or {}, index_format=FORMAT),
    )
    return StudyFolder(path)


def _draw(folder, images, boxes, pictures, rng):
    folder.mkdir()
    files = {}
    for slot in np.unique(images % pictures).tolist():
        picture = Image.new("RGB", (WIDTH, HEIGHT), tuple(rng.integers(170, 255, 3).tolist()))
        for row in np.flatnonzero(images == slot):
            picture.paste(tuple(rng.integers(0, 170, 3).tolist()), tuple(map(int, boxes[row])))
        picture.save(folder / f"{slot:06}.png")
        files[slot] = f"{slot:06}.png", file_digest(folder / f"{slot:06}.png")
    return files


def _one_file_each(study, drawn, numbers, pictures, descriptors):
    files, rng, kept = {}, np.random.default_rng(0), ImageArrayWriter(study, "descriptors")
    for number in numbers.tolist():
        name, content = drawn[number % pictures]
        if number >= pictures:
            copy = study / "images" / f"{number:06}.png"
            copy.write_bytes((study / "images" / name).read_bytes() + str(number).encode())
            name, content = copy.name, file_digest(copy)
        files[number] = name, content
        own = rng.integers(0, 256, DESCRIPTOR_SIZE, np.uint8) if descriptors is None else descriptors[number]
        kept.add(ImageFile(study / "images" / name, content, (HEIGHT, WIDTH)), {"descriptor": own})
    kept.flush()
    return files


def _columns(vectors, boxes, status, iou, context, rng):
    n = len(vectors)
    y, x = (np.mgrid[: HEIGHT // CELL, : WIDTH // CELL] + 0.5) * CELL
    x0, y0, x1, y1 = boxes.T[:, :, None, None]
    inside = np.minimum(np.minimum(x - x0, x1 - x), np.minimum(y - y0, y1 - y))
    control = np.where(np.arange(n) < 200, rng.uniform(0.2, 0.5, n), np.nan)
    return {
        "vectors": vectors.astype(np.float32),
        "filters": vectors.astype(np.float32),
        "bias": np.zeros(n, np.float32),
        "threshold": np.zeros(n, np.float32),
        "iou": np.asarray(rng.uniform(0.4, 0.9, n) if iou is None else iou, np.float32),
        "control_iou": control.astype(np.float32),
        "context": np.asarray(np.full(n, np.nan) if context is None else context, np.float32),
        "status": np.asarray(["ok"] * n if status is None else status),
        "projections": (inside / CELL).astype(np.float16),
    }
