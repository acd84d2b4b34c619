"""One small scene, written in every label format as its tools write it."""

import json

import numpy as np
from PIL import Image

from conceptlens.data import masks
from conceptlens.data.dataset import Tally
from conceptlens.data.formats import open_dataset

HEIGHT, WIDTH = SIZE = 24, 40
NAMES = ["background", "car", "vélo"]
# image → (class id, (x0, y0, x1, y1))
SCENE = {
    "a": [(1, (4, 2, 14, 10)), (1, (30, 0, 40, 6)), (2, (20, 8, 36, 20))],
    "b": [(2, (0, 12, 10, 24))],
}
CITYSCAPES = {1: (26, "car"), 2: (33, "bicycle")}


def filled(box, size=SIZE):
    mask = np.zeros(size, bool)
    mask[box[1] : box[3], box[0] : box[2]] = True
    return mask


def corners(box):
    x0, y0, x1, y1 = box
    return [x0, y0, x1, y0, x1, y1, x0, y1]


def expected(names=NAMES):
    result = {}
    for image, objects in SCENE.items():
        for id, box in objects:
            result[image, names[id]] = result.get((image, names[id]), False) | filled(box)
    return result


def class_ids(image, dtype=np.uint8, id_of=lambda id, place: id):
    ids = np.zeros(SIZE, dtype)
    for place, (id, box) in enumerate(SCENE[image], 1):
        ids[filled(box)] = id_of(id, place)
    return ids


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        content = Image.fromarray(content)
    if isinstance(content, Image.Image):
        content.save(path)
    elif isinstance(content, bytes):
        path.write_bytes(content)
    else:
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False, indent=1)
        path.write_bytes(text.encode())
    return path


def photo(seed=0, size=SIZE):
    return np.random.default_rng(seed).integers(0, 256, (*size, 3), np.uint8)


def photos(folder, ending=".jpg"):
    for seed, name in enumerate(SCENE):
        write(folder / f"{name}{ending}", photo(seed))


def palette(ids):
    image = Image.fromarray(ids)
    image.putpalette(np.random.default_rng(0).integers(0, 256, 768).tolist())
    return image


def coco_document():
    objects = [(image, *each) for image, name in enumerate(SCENE) for each in SCENE[name]]
    return {
        "images": [
            {"id": id, "file_name": f"{name}.jpg", "height": HEIGHT, "width": WIDTH}
            for id, name in enumerate(SCENE)
        ],
        "categories": [{"id": id, "name": NAMES[id], "supercategory": "vehicle"} for id in (1, 2)],
        "annotations": [
            {
                "id": id,
                "image_id": image,
                "category_id": kind,
                "segmentation": [corners(box)],
                "bbox": [box[0], box[1], box[2] - box[0], box[3] - box[1]],
                "iscrowd": 0,
            }
            for id, (image, kind, box) in enumerate(objects)
        ],
    }


def coco(root, document=None):
    photos(root / "images")
    return write(root / "instances.json", document or coco_document())


def coco_rle(root):
    document = coco_document()
    first, second = document["annotations"][:2]
    counts = masks.encode(filled(SCENE["a"][0][1]))["counts"]
    first["segmentation"] = {"size": list(SIZE), "counts": counts.decode()}
    counts = masks.encode(filled(SCENE["a"][1][1]))["counts"]
    second["segmentation"] = {"size": list(SIZE), "counts": masks.run_lengths(counts).tolist()}
    return coco(root, document)


def panoptic(root):
    photos(root / "images")
    document = coco_document() | {"annotations": []}
    for image, name in enumerate(SCENE):
        ids = class_ids(name, np.int32, lambda _, place: place * 70_001)
        colours = np.stack([ids & 255, ids >> 8 & 255, ids >> 16], axis=-1).astype(np.uint8)
        write(root / "panoptic" / f"{name}.png", colours)
        segments = [{"id": at * 70_001, "category_id": id} for at, (id, _) in enumerate(SCENE[name], 1)]
        document["annotations"].append(
            {"image_id": image, "file_name": f"{name}.png", "segments_info": segments}
        )
    return write(root / "panoptic.json", document)


def voc_masks(root):
    photos(root / "JPEGImages")
    for name in SCENE:
        write(root / "SegmentationClass" / f"{name}.png", palette(class_ids(name)))
        objects = class_ids(name, id_of=lambda _, place: place)
        write(root / "SegmentationObject" / f"{name}.png", palette(objects))
    return write(root / "class_names.txt", "\n".join(NAMES) + "\n")


def voc_text(name):
    objects = "".join(
        f"  <object>\n    <name>{NAMES[id]}</name>\n    <bndbox><xmin>{x0 + 1}</xmin><ymin>{y0 + 1}</ymin>"
        f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox>\n  </object>\n"
        for id, (x0, y0, x1, y1) in SCENE[name]
    )
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    return f"<annotation>\n  <filename>{name}.jpg</filename>\n  {size}\n{objects}</annotation>\n"


def voc_boxes(root):
    photos(root / "JPEGImages")
    write(root / "ImageSets" / "Main" / "val.txt", "a\nb\n")
    write(root / "Annotations" / "b.xml", voc_text("b"))
    return write(root / "Annotations" / "a.xml", voc_text("a"))


def yolo_line(id, box, as_box):
    x0, y0, x1, y1 = box
    values = [(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0] if as_box else corners(box)
    return " ".join([str(id - 1), *(f"{v / SIZE[1 - at % 2]:.6f}" for at, v in enumerate(values))])


def yolo(root, split="val"):
    photos(root / "images" / split)
    for name, objects in SCENE.items():
        lines = [yolo_line(id, box, as_box=place == 1) for place, (id, box) in enumerate(objects)]
        write(root / "labels" / split / f"{name}.txt", "\n".join(lines) + "\n")
    return write(
        root / "data.yaml", f"path: .\n{split}: images/{split}\nnc: 2\nnames:\n  0: car\n  1: vélo\n"
    )


def labelme_document(name):
    shapes = [
        {
            "label": NAMES[id],
            "points": np.reshape(corners((x0, y0, x1 - 1, y1 - 1)), (4, 2)).tolist(),  # ends are included
            "group_id": None,
            "shape_type": "polygon",
        }
        for id, (x0, y0, x1, y1) in SCENE[name]
    ]
    return {"shapes": shapes, "imagePath": f"{name}.jpg", "imageHeight": HEIGHT, "imageWidth": WIDTH}


def labelme(root):
    photos(root)
    write(root / "b.json", labelme_document("b"))
    return write(root / "a.json", labelme_document("a"))


def mask_folders(root):
    photos(root / "images")
    for name in SCENE:
        write(root / "masks" / f"{name}.png", class_ids(name))
    return write(root / "classes.csv", "id,name\n" + "".join(f"{i},{n}\n" for i, n in enumerate(NAMES)))


def cityscapes(root, split="val"):
    photos(root / "leftImg8bit" / split / "ulm", "_leftImg8bit.png")
    for name in SCENE:
        ids = class_ids(name, np.uint16, lambda id, place: CITYSCAPES[id][0] * 1000 + place)
        path = write(root / "gtFine" / split / "ulm" / f"{name}_gtFine_instanceIds.png", ids)
    return path


# Each writer returns one of the label files that it wrote.
WRITERS = {
    coco: "coco",
    coco_rle: "coco",
    panoptic: "coco-panoptic",
    voc_masks: "voc",
    voc_boxes: "voc",
    yolo: "yolo",
    labelme: "labelme",
    mask_folders: "masks",
    cityscapes: "cityscapes",
}


class Read:
    """A data set, opened and scanned."""

    def __init__(self, data, **options):
        self.dataset, self.tally = open_dataset(data, **options), Tally()
        self.images = list(self.dataset.scan(self.tally))
        self.names = [image.name for image in self.images]
        self.notes = "\n".join(self.tally.lines(shown=10))
        self.masks = {}
        for image in self.images:
            stem = image.name.rpartition("/")[2].partition(".")[0].removesuffix("_leftImg8bit")
            for region in image.regions:
                key = stem, region.concept
                self.masks[key] = self.masks.get(key, False) | masks.decode(region.mask)

    def shows(self, wanted=None):
        wanted = expected() if wanted is None else wanted
        assert self.masks.keys() == wanted.keys(), self.notes
        for key, mask in wanted.items():
            assert np.array_equal(self.masks[key], mask), key
        return True
